#pragma once

#include "registration/deformable/deform.h"

namespace twinvox::registration {

/// Up to some thousands, spread over what counts of the fixed image, but for its air. `level` is a coarse one.
std::vector<Landmark> landmarks_of(const DisplacementField& field, const Affine& linear, const Pyramid& fixed,
                                   const PyramidLevel& level);

DeformationFigures figures_of(const DeformationFit& fit);

/// Tells the user the figures, adds them to the report, and warns if the deformation is implausible.
void announce_deformation(const DeformationFit& fit, Monitor& monitor, Findings& findings);

}  // namespace twinvox::registration
