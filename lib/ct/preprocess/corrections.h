#pragma once

#include <optional>
#include <span>

#include "core/grid.h"

namespace twinvox::ct {

/// The constant scatter estimate of Boellaard et al. (1997), as RTK applies it.
struct Scatter {
  double ratio = 0;          ///< Of scatter to primary.
  double least_count = 20;   ///< No pixel is taken below this.
  double air_count = 32000;  ///< Brighter pixels are air.
};

/// Subtracts the estimate from a whole view of 16-bit counts.
void subtract_scatter(const Scatter& scatter, std::span<float> counts);

/// The commonest count among the brightest of a whole view, if enough pixels agree on one.
std::optional<double> estimate_open_beam(std::span<const float> counts);

/// The centre value, or the window's median if they differ by more than `multiplier` standard deviations.
/// Reorders the window.
float conditional_median(std::span<float> window, double multiplier);

}  // namespace twinvox::ct
