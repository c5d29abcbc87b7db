#pragma once

#include "registration/resample/warp.h"

// Making, measuring and writing displacement fields.

namespace twinvox::registration {

/// A warp at the voxels of a grid.
DisplacementField field_of(const Warp& warp, const Grid& grid, const Context& context);

/// The determinant of the Jacobian matrix at each voxel, by central differences: the volume that it leads to, over its
/// own.
Samples jacobian_of(const DisplacementField& field);

/// The voxels at which a determinant, from a difference ahead or behind along each axis, is under a hundredth of
/// `usual`. Central differences would miss a fold of one voxel.
int64_t count_folds(const DisplacementField& field, double usual);

/// The sink must have the field's grid and three volumes.
void write_field(const DisplacementField& field, const Sink& sink);

/// Writes a warp as one field, or its Jacobian determinant.
class SampleWarp final : public Operation {
 public:
  SampleWarp(Warp warp, const Grid& grid, bool wants_jacobian, Sink& output, Findings& findings);

  void prepare(const Context& /*context*/) override { warp_.load(); }
  void compute(Range units, const Context& context) override;
  Box written_by(Range units, const Sink& sink) const override;

 private:
  Warp warp_;
  bool wants_jacobian_;
  Sink& output_;
};

}  // namespace twinvox::registration
