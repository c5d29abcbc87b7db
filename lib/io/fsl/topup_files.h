#pragma once

#include <optional>

#include "dwi/topup/field_fit.h"
#include "io/fsl/fsl_writer.h"

namespace twinvox {

/// `stored` has the layout of stored_form(), for an image of `lattice`.
void write_coefficients(const std::string& base, OutputType type, const SplineField& stored, const CentredGrid& grid);

/// The rows of _movpar.txt.
std::string movements_text(std::span<const Pose> to_reference);
/// A pose on a lattice as FLIRT's matrix, which measures from the first voxel.
std::string flirt_text(const Pose& pose, const CentredGrid& grid);

}  // namespace twinvox
