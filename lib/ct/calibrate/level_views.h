#pragma once

#include "ct/calibrate/calibrate.h"
#include "ct/calibrate/reduced_scan.h"

namespace twinvox::ct {

/// A reduced scan, resampled in the plane through the rotation axis that faces each view. If the rough geometry is
/// wrong only by a Misalignment, the axis is then the same line in all of them.
class LevelViews {
 public:
  /// Where the axis crosses the middle row, and how many columns it moves for each column's width of height.
  struct Axis {
    double column = 0, slope = 0;
  };

  LevelViews(const Geometry& rough, const ReducedScan& scan, int64_t most_rows);

  const Size3& size() const { return size_; }
  const Geometry& geometry() const { return geometry_; }
  const float* line(int64_t slot, int64_t row) const { return &values_[(slot * size_[1] + row) * size_[0]]; }
  /// The distance between columns.
  double pitch() const { return pitch_; }
  /// That between rows, in columns.
  double aspect() const { return rise_ / pitch_; }

  Axis axis_under(const Misalignment& change) const;
  Misalignment change_for(const Axis& axis) const;

 private:
  /// Where the ray to a pixel of the first view crosses its plane: across the axis as x, and along it as y.
  Vec3 crossing(double column, double row) const;

  Geometry geometry_;  // Of the slots.
  Grid detector_;
  Size3 size_;
  double first_ = 0, pitch_ = 1, height_ = 0, rise_ = 1;  // The first column's place, and the middle row's.
  std::vector<float> values_;
};

}  // namespace twinvox::ct
