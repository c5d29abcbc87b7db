#pragma once

#include "io/stored_image.h"

namespace twinvox {

enum class Scanner { none, varian_obi, varian_xim, elekta };

/// Whose format a file's extension names.
Scanner scanner_of(const Path& image);

/// The header of an .hnd, .xim or .his file.
StoredImage inspect_scanner_image(const Path& path);

/// What a Varian image says about its own view, in RTK's terms.
struct RecordedPose {
  double gantry = 0, offset_x = 0, offset_y = 0;
};
RecordedPose recorded_pose(const Path& image);

}  // namespace twinvox
