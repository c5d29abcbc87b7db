#pragma once

#include "backend/ct_operations.h"

namespace twinvox::ct {

enum class WindowShape { ramp, shepp_logan, cosine, hamming, hann, parzen, butterworth };

inline constexpr std::array window_names{"ramp", "shepp-logan", "cosine", "hamming", "hann", "parzen", "butterworth"};

/// What the ramp's spectrum is multiplied by.
struct RampWindow {
  WindowShape shape = WindowShape::ramp;
  double cut =
      1;  ///< As a fraction of the Nyquist frequency. Butterworth's window is a half there, and the others end.
};

struct RampOptions {
  double pad = 0;     ///< Truncation padding, as a fraction of the row.
  double hann = 0;    ///< Cut-off along rows, as a fraction of the Nyquist frequency; 0 for none.
  double hann_y = 0;  ///< The same across rows.
  RampWindow window;  ///< Along rows, unless `hann` is set.
};

/// Designs the filter that yields the `wanted` columns of a widened row, and fills in `row.taper_length`. The ramp is
/// that of Ramachandran and Lakshminarayanan (1971), and the padding is RTK's form of Ohnesorge et al. (2000).
ViewFilter design_filter(RowLayout row, const Grid& detector, Range wanted, const RampOptions& options);

}  // namespace twinvox::ct
