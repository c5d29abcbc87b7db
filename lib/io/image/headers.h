#pragma once

#include <string>

#include "io/image/stored_image.h"

// What surrounds the pixels of an output. Headers are made apart from the pixels so that any process can
// write any part of an image, in any order.

namespace twinvox {

/// `data_file` is the name of a separate file of pixels, or empty if they follow the header.
std::string metaimage_header(const Grid& grid, const Storage& storage, const std::string& data_file);
std::string nrrd_header(const Grid& grid, const Storage& storage, const std::string& data_file);
std::string nifti_header(const Grid& grid, const Storage& storage);

/// Copies a file of bare float32 pixels into a multi-page TIFF.
void write_tiff(const Path& path, const Grid& grid, const File& pixels);

}  // namespace twinvox
