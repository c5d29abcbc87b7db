#pragma once

#include <optional>
#include <vector>

#include "backend/ct_operations.h"
#include "cpu/ct/kept_pages.h"

namespace twinvox::cpu {

/// The rays of one detector column, which cross each plane on a line along y.
struct ColumnFan {
  /// A quantity that changes evenly from plane to plane.
  struct PerPlane {
    double at_zero = 0, slope = 0;
    double operator()(int64_t plane) const { return at_zero + slope * static_cast<double>(plane); }
  };

  int64_t first_pixel = 0;  ///< Of the column, in the stack.
  int64_t rows = 0;
  int along = 0;         ///< The planes lie across this axis, x or z.
  Range planes, slices;  ///< Those that it may touch.
  /// Row r crosses a plane at `across` on its other axis, and at y = height + r × pitch.
  PerPlane across, height, pitch;
  Vec3 squared_step;  ///< Between planes, as a polynomial in the row.

  float step(int row) const {
    return static_cast<float>(std::sqrt(squared_step.x + row * (squared_step.y + row * squared_step.z)));
  }
};

/// Nothing if the rays make no such fan, or if their rows lie very much closer or wider than the slices.
std::optional<ColumnFan> fan_of(const Projection& task, int64_t view, int64_t column);

/// Joseph's projector or its transpose, for those of a task's views whose columns run along the volume's second axis.
/// It returns the others, and copies the slices that it needs into `scratch`.
std::vector<int64_t> apply_by_fans(const Projection& task, KeptPages& scratch);

}  // namespace twinvox::cpu
