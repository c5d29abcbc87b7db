#pragma once

#include <span>

#include "ct/geometry/geometry.h"

namespace twinvox::ct {

/// Lagrange's weights of the samples at −1, 0, 1 and 2, for the value at `t`.
inline std::array<float, 4> cubic_taps(float t) {
  return {-t * (t - 1) * (t - 2) / 6, (t + 1) * (t - 1) * (t - 2) / 2, -(t + 1) * t * (t - 2) / 2,
          (t + 1) * t * (t - 1) / 6};
}

/// Shifts each column of a rolled detector along itself, until the rows run straight across the rotation axis.
///
/// A ramp filter that runs askew errs in proportion to the roll. Opposite rays cancel that, but a displaced detector
/// measures most lines only once, and would be off by up to 3% for each degree.
class RowShear {
 public:
  /// The sheared view has `margin` more rows at either end. Beyond the detector it repeats the outermost pixels.
  RowShear(const View& view, const Grid& detector, int64_t margin);

  /// The margin that loses no pixel of any view.
  static int64_t margin_for(const Geometry& geometry, const Grid& detector);

  /// Where the sheared pixels lie. Its first direction is longer than 1.
  Grid grid() const;
  /// The detector's rows that go into some sheared ones.
  Range rows_behind(Range rows) const;
  /// `measured` holds rows_behind(rows).
  void apply(Range rows, std::span<const float> measured, std::span<float> sheared) const;

 private:
  /// The detector's row at which a column starts.
  double first_row(int64_t column) const;

  Grid detector_;
  int64_t margin_;
  double rows_per_column_;
};

}  // namespace twinvox::ct
