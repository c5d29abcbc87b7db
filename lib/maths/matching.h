#pragma once

#include "maths/spline.h"

// Points of one image are looked up in another, the target, and counted in a joint histogram. Every measure of
// similarity is a function of that histogram, so a backend knows none of them.

namespace twinvox::registration {

struct MatchPoint {
  Float3 position;  ///< In mm from the middle of all the points.
  float value = 0;  ///< From 0 to 1, as are the weight and the target's values.
  float weight = 0;
};

/// From a point's position to an index of the target.
struct IndexMap {
  Float3 rows[3];
  Float3 offset;

  TWINVOX_HOST_DEVICE Float3 operator()(Float3 point) const {
    return Float3{dot(rows[0], point), dot(rows[1], point), dot(rows[2], point)} + offset;
  }
};

/// Its values are taken as spline coefficients as they are, which blurs them equally on and between the voxels.
struct Target {
  Int3 size;
  const float* values = nullptr;  ///< Padded.
  const float* trust = nullptr;   ///< Padded likewise; null if every voxel counts.
  float margin = 0;               ///< Voxels at each face that do not count.
  SplineBasis basis;

  /// It fades at the faces, so that sums change smoothly as points leave. Where it is not zero, sampling is safe.
  TWINVOX_HOST_DEVICE float weight_at(Float3 index) const {
    const float inside = clamped(-CentredGrid{size}.excess(index) - margin, 0.0F, 1.0F);
    if (inside == 0 || trust == nullptr) return inside;
    return inside * sample_linear(trust, padded(size), index + Float3{spline_padding, spline_padding, spline_padding});
  }
};

inline constexpr int max_bins = 48;
/// Histograms hold integers, whose sums do not depend on their order. This is what a point of weight 1 adds.
inline constexpr float whole_count = 1 << 18;
/// So many points cannot overflow a count of 32 bits.
inline constexpr int max_points_in_part = 8192;
/// For each axis of the target: the slopes by the three entries of an IndexMap's row, and by its offset.
inline constexpr int slope_terms = 12;

/// A point's value is shared between two rows, and the target's between four columns by a cubic B-spline.
struct HistogramCell {
  int offset;
  float row_fraction, column_fraction;
};

TWINVOX_HOST_DEVICE HistogramCell histogram_cell(int bins, float point_value, float target_value) {
  const float row = point_value * (bins - 1), column = target_value * (bins - 3);
  const int top = clamped(static_cast<int>(row), 0, bins - 2), left = clamped(static_cast<int>(column), 0, bins - 4);
  return {top * bins + left, row - top, column - left};
}

inline double value_of_row(int row, int bins) { return row / (bins - 1.0); }
inline double value_of_column(int column, int bins) { return (column - 1) / (bins - 3.0); }

}  // namespace twinvox::registration
