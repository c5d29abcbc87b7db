#pragma once

#include "dwi/eddy/estimation.h"
#include "io/fsl/fsl_image.h"
#include "io/fsl/scan_tables.h"

namespace twinvox {

/// What a run of eddy has written, whether twinvox's or FSL's.
class StoredCorrection {
 public:
  /// The vectors of `tables` and the `field` may be empty.
  StoredCorrection(const std::string& base, ScanFiles tables, const std::string& mask, const std::string& field,
                   Findings& findings);

  const EddyProblem& problem() const { return *problem_; }
  /// Its series is the corrected one.
  const Level& level() const { return *level_; }
  /// Only the parameters and the slices' scores.
  const Estimate& estimate() const { return estimate_; }
  /// Empty without --cnr_maps.
  std::span<const float> contrast_maps() const { return contrast_maps_; }

 private:
  void read_scores(const std::string& base, int64_t slices);

  std::vector<float> samples_, contrast_maps_;
  std::unique_ptr<EddyProblem> problem_;
  std::unique_ptr<Level> level_;
  Estimate estimate_;
};

}  // namespace twinvox
