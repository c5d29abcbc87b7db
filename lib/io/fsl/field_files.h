#pragma once

#include "dwi/acquisition/given_field.h"
#include "io/fsl/fsl_image.h"

namespace twinvox {

/// A susceptibility field in a file.
class FieldFile : public GivenField {
 public:
  /// These read headers and small tables only. `matrix` may be empty.
  static FieldFile from_topup(const std::string& base, const SeriesSource& series);
  static FieldFile from_image(const std::string& name, const Path& matrix, const SeriesSource& series);
  /// On any grid, which its header places. A sidecar may give it other Units than Hz.
  static FieldFile from_map(const std::string& name, const SeriesSource& series);

  std::vector<Path> files;
  std::vector<Pose> poses;  ///< Where topup found each of its volumes, from the reference to the volume.

 private:
  FieldFile(const FslImage& stored, const SeriesSource& series);
};

}  // namespace twinvox
