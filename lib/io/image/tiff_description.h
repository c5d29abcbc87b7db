#pragma once

#include "io/image/stored_image.h"

// TIFF has no tags for an origin, a direction or a distance between pages, so programs keep them in the first page's
// description: twinvox, ImageJ and OME each in their own way.

namespace twinvox {

/// The spacing, the origin, and the direction matrix by rows.
std::string tiff_description(const Grid& grid);

/// The count of planes that ImageJ wrote, or 0.
int64_t imagej_planes(std::string_view description);

/// Adds what a description says to an image whose planes are the file's pages. `resolution` holds the first page's
/// pixels for each unit, or zeros.
void apply_tiff_description(const Path& path, std::string_view description, const std::array<float, 2>& resolution,
                            StoredImage& image);

}  // namespace twinvox
