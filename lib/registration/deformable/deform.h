#pragma once

#include "registration/deformable/level_fit.h"
#include "registration/linear/registered_pair.h"

namespace twinvox::registration {

struct DeformationSettings {
  double smoothness = 1;
  Contrast contrast = Contrast::unknown;
};

/// What a deformation does at one position of the fixed image.
struct Landmark {
  Vec3 moved;
  double deformation_mm = 0, jacobian = 1;
};

struct DeformationFit {
  Deformation deformation;
  Contrast contrast = Contrast::unknown;
  double voxel_mm = 0;        ///< Of the finest resolution at which the images were compared.
  double size_mm = 0;         ///< The side of a cube as large as what counts of the fixed image.
  double similarity = 0;      ///< Their mean squared local correlation, of either sign.
  bool was_smoothed = false;  ///< Whether only that kept it from folding.
  std::vector<Landmark> landmarks;
  std::optional<DisplacementField> field;  ///< That of the deformation, if it has been worked out.
};

/// Fits the deformation that follows a linear registration, from coarse to fine.
DeformationFit deform(Pyramid& fixed, Pyramid& moving, const Affine& linear, const DeformationSettings& settings,
                      const Context& context);

}  // namespace twinvox::registration
