#pragma once

#include <map>

#include "dwi/eddy/results.h"

namespace twinvox {

/// The figures by which a scan is excluded from a study (Bastiani and others, NeuroImage 2019, 184:801).
struct Quality {
  struct Contrast {
    double median = 0, spread = 0;  ///< In the mask. The second is the interquartile range.
    double high = 0;                ///< What a twentieth of the mask exceeds.
  };

  /// `contrast_maps` are those of residuals_and_contrast(), or empty.
  Quality(const EddyProblem& problem, const Level& level, const Estimate& estimate,
          std::span<const float> contrast_maps);

  double percent_of_outliers(std::span<const int64_t> volumes) const;
  /// By the names that tables give them.
  std::map<std::string, double> figures() const;

  std::vector<Shell> shells;
  int64_t slices;
  /// For each volume: its RMS movement in mm from the reference and from the volume before, and its outlier slices.
  std::vector<double> absolute, relative, outliers;
  double outlier_percent = 0;       ///< Of the weighted slices.
  std::vector<Contrast> contrasts;  ///< For each shell, if there are maps: SNR at b=0, and otherwise CNR.
};

}  // namespace twinvox
