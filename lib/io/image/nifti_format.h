#pragma once

#include <nifti2_io.h>

#include <array>
#include <memory>

#include "core/grid.h"
#include "io/file/file.h"

// niftilib, mended where it departs from the standard.

namespace twinvox {

using NiftiImage = std::unique_ptr<nifti_image, void (*)(nifti_image*)>;

/// In the order of PixelType.
inline constexpr std::array nifti_datatypes{DT_UINT8, DT_INT8,   DT_UINT16, DT_INT16,   DT_UINT32,
                                            DT_INT32, DT_UINT64, DT_INT64,  DT_FLOAT32, DT_FLOAT64};

NiftiImage read_nifti_header(const Path& path);

/// Of the header's unit of length.
inline double millimetres_in(const nifti_image& image) {
  return image.xyz_units == NIFTI_UNITS_METER ? 1e3 : image.xyz_units == NIFTI_UNITS_MICRON ? 1e-3 : 1;
}

/// Sets the sform, and the qform if it can hold the grid.
void place_nifti(nifti_image& image, const Grid& grid);

/// The header alone, in the version and with the offset that the image names.
std::string encoded_nifti_header(const nifti_image& image);

}  // namespace twinvox
