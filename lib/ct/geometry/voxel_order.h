#pragma once

#include <span>

#include "ct/geometry/geometry.h"
#include "maths/vector_steps.h"

// The projectors are fastest if the detector's columns run along the volume's second axis. A volume that is stored
// another way is therefore held with that axis and its second exchanged.

namespace twinvox::ct {

/// The axis to exchange with the second; 1 if none is clearly better.
int axis_along_columns(const Geometry& geometry, const Grid& detector, const Grid& volume);

inline Size3 with_second_axis(Size3 values, int axis) {
  std::swap(values[1], values[axis]);
  return values;
}
Grid with_second_axis(Grid grid, int axis);
/// The step that copies the samples of a grid of this size into that order. It is its own inverse.
GatherStrided to_second_axis(const Size3& size, int axis, const float* from, float* to);
/// The same on the host's threads.
void copy_to_second_axis(const Size3& size, int axis, const float* from, float* to);
/// Reorders the samples of a grid of this size. It takes a copy of them for a moment.
void make_second_axis(const Size3& size, int axis, std::span<float> samples);

/// The axis of a grid in the gantry's frame that lies nearest to the rotation axis.
int axis_along_y(const Grid& grid);
/// The same samples with `axis` as the third, running the same way, and with the same handedness. So (x, y, z) becomes
/// (y, z, x) or (x, −z, y), which is how a patient who lies head first and supine is stored.
Grid with_third_axis(Grid grid, int axis);

}  // namespace twinvox::ct
