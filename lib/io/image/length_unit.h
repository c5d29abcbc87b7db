#pragma once

#include "io/image/stored_image.h"

namespace twinvox {

/// The millimetres in the unit that an image's header names for an axis; nothing if it names none. One that is unknown
/// makes the image no volume, though it may still be a stack of views.
std::optional<double> millimetres_in(std::string_view unit, int axis, StoredImage& image);

}  // namespace twinvox
