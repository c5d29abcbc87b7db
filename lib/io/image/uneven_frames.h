#pragma once

#include "io/image/stored_image.h"

namespace twinvox {

/// For an image whose planes lie at uneven offsets along its third axis, as those of an RT dose may: one with evenly
/// spaced planes that include them all, so that linear interpolation gives the same in both. The image itself if there
/// is no such spacing.
StoredImage evenly_spaced(const StoredImage& image, std::vector<double> offsets);

}  // namespace twinvox
