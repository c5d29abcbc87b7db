#pragma once

#include "io/image/image_writer.h"

// What each format puts around its pixels. It is made apart from them, so that any process can write any part of an
// image, in any order. Its length must not depend on the rescale, which may be found late, nor on the slice.

namespace twinvox {

/// `data_file` is the name of a separate file of pixels, or empty if they follow the header.
std::string metaimage_header(const Grid& grid, const Storage& storage, const Meaning& meaning,
                             const std::string& data_file);
std::string nrrd_header(const Grid& grid, const Storage& storage, const Meaning& meaning, const std::string& data_file);
std::string nifti_header(const Grid& grid, const Storage& storage, const Rescale& rescale);
/// The pages lie in one piece, as ImageJ needs them. It is a BigTIFF past 4 GiB.
Wrapping tiff_wrapping(const Grid& grid, PixelType type, const Meaning& meaning);
Wrapping hdf5_wrapping(const Grid& grid, const Storage& storage, const Meaning& meaning);

/// With all its digits, and blanks after them.
std::string of_fixed_width(double number);

/// Starts the line of a TIFF's description that holds the spacing, the origin, and the direction matrix by rows.
inline constexpr std::string_view tiff_grid_key = "twinvox_grid_v1=";
/// ImageJ adds this to signed 16-bit pixels before it calibrates them.
inline constexpr double imagej_int16_shift = 32768;

}  // namespace twinvox
