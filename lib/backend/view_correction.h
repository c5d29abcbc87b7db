#pragma once

#include <optional>
#include <span>

#include "backend/flat_field.h"
#include "core/grid.h"
#include "maths/phase_filter.h"

namespace twinvox {

/// The way from stored pixels to the line integrals that are filtered, for a backend that takes it by itself. Its steps
/// are in this order.
struct ViewCorrection {
  Size3 stored{};
  bool holds_counts = false;  ///< Whether the stored pixels come as uint16, and not as floats.
  const FlatField* flat_field = nullptr;
  float zinger_excess = 0;
  Size3 first{}, bin{1, 1, 1}, size{};  ///< Of cropping and binning. Views are not binned.
  bool rounds = false;
  std::optional<Logarithm> logarithm;
  std::span<const float> drift;  ///< Of each view, if any.
  std::span<const double> polynomial;
  const float* faults = nullptr;  ///< See MendedViews. A slab's rows must be there by its first batch.
  int64_t fault_sectors = 0;
  std::optional<PhaseFilter> phase;  ///< With one, the polynomial comes after it.

  /// The rows that go into the phase filter.
  Range mended_rows(Range rows) const { return phase ? phase->y.behind(rows, size[1]) : rows; }
  Range stored_rows(Range rows) const {
    const Range mended = mended_rows(rows);
    const int64_t reach = zinger_excess > 0 ? 1 : 0;
    return intersection({first[1] + mended.begin * bin[1] - reach, first[1] + mended.end * bin[1] + reach},
                        {0, stored[1]});
  }
  int64_t row_bytes() const { return stored[0] * (holds_counts ? 2 : 4); }
};

}  // namespace twinvox
