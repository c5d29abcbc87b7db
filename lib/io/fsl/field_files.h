#pragma once

#include "dwi/checks/measured_field.h"
#include "io/fsl/fsl_image.h"

namespace twinvox {

/// A susceptibility field in a file, as topup's spline coefficients or as an image in Hz.
class FieldFile {
 public:
  /// These read headers and small tables only. `matrix` may be empty.
  static FieldFile from_topup(const std::string& base, const FslImage& series);
  static FieldFile from_image(const std::string& name, const Path& matrix, const FslImage& series);
  /// On any grid, which its header places. A sidecar may give it other Units than Hz.
  static FieldFile from_map(const std::string& name, const FslImage& series);

  const std::vector<Path>& files() const { return files_; }
  /// Where topup found each of its volumes, from the reference to the volume.
  const std::vector<Pose>& poses() const { return poses_; }
  /// On the grid of the series.
  std::vector<float> read_hz() const;
  /// Throws an InputError unless it reaches over most of the brain and displaces it as a field in Hz could. Returns
  /// warnings for what is less plainly wrong. `level` holds what read_hz() gave.
  std::vector<std::string> check_against(const Level& level, const Encoding& scan) const;

 private:
  FieldFile(const std::string& name, const FslImage& series);

  FslImage image_;
  CentredGrid grid_;
  std::vector<Path> files_;
  std::vector<Pose> poses_;
  bool holds_coefficients_ = false, is_measured_ = false;
  float hz_per_unit_ = 1;
  std::optional<Pose> to_field_;
};

}  // namespace twinvox
