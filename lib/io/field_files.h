#pragma once

#include "dwi/pose.h"
#include "io/fsl_image.h"

namespace twinvox {

/// A susceptibility field in a file, as topup's spline coefficients or as an image in Hz.
class FieldFile {
 public:
  /// These read headers and small tables only. `matrix` may be empty.
  static FieldFile from_topup(const std::string& base, const FslImage& series);
  static FieldFile from_image(const std::string& name, const Path& matrix, const FslImage& series);

  const std::vector<Path>& files() const { return files_; }
  /// Where topup found each of its volumes, from the reference to the volume.
  const std::vector<Pose>& poses() const { return poses_; }
  /// On the grid of the series.
  std::vector<float> read_hz() const;

 private:
  FieldFile(const std::string& name, const FslImage& series);

  FslImage image_;
  Lattice lattice_;
  std::vector<Path> files_;
  std::vector<Pose> poses_;
  bool holds_coefficients_ = false;
  std::optional<Pose> to_field_;
};

}  // namespace twinvox
