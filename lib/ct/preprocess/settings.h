#pragma once

#include <optional>
#include <vector>

#include "core/grid.h"

// What is to be done to a scan's pixels.

namespace twinvox::ct {

/// The constant scatter estimate of Boellaard et al. (1997), as RTK applies it.
struct Scatter {
  double ratio = 0;          ///< Of scatter to primary.
  double least_count = 20;   ///< No pixel is taken below this.
  double air_count = 32000;  ///< Brighter pixels are air.
};

/// The steps from stored values to line integrals, in the order in which they apply.
struct Preprocessing {
  double zingers = 0;  ///< By what share of the open beam one exceeds the pixels around it; 0 leaves them.
  Size3 lower_crop{}, upper_crop{};
  Size3 median_radius{};
  double median_multiplier = 1;
  Size3 binning{1, 1, 1};
  std::optional<Scatter> scatter;
  std::optional<double> open_beam;  ///< 0 estimates it for each view of 16-bit counts.
  std::optional<double> dark;
  bool logarithm = true;
  bool drift = false;                ///< Whether the air of each view is to show the source's intensity.
  std::optional<double> delta_beta;  ///< Of the sample, for phase retrieval.
  std::vector<double> water_polynomial;
};

/// What the stored values are. Integers and reals are line integrals already, unless an open beam is given.
enum class StoredValues {
  counts,  ///< Of 16 bits.
  integers,
  reals,
  wide_counts,   ///< Varian's, in which 0 marks a pixel without a reading.
  transmissions  ///< Shares of the open beam, or counts that a flat field turns into those.
};

struct FaultSearch {
  bool bad_pixels = false;
  int64_t ring_width = 0;      ///< The widest stripe to remove, in pixels; 0 for none.
  bool partial_rings = false;  ///< Whether a stripe may change in the course of the scan.

  bool any() const { return bad_pixels || ring_width > 0; }
};

/// What phase retrieval must know.
struct Illumination {
  std::optional<double> energy_kev;
  std::optional<double> propagation_mm;  ///< From the sample to the detector.
};

}  // namespace twinvox::ct
