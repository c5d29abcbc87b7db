#pragma once

#include <vector>

namespace twinvox {

/// One step from coarse to fine.
struct FieldLevel {
  double knot_mm = 10;
  int subsampling = 1;
  double fwhm_mm = 8;
  int iterations = 5;
  double lambda = 5e-7;
  bool estimates_movement = true;
  bool solves_roughly = false;  ///< Takes cheaper steps, of few conjugate gradients each.
};

struct TopupSettings {
  std::vector<FieldLevel> levels{FieldLevel{}};
  bool lambda_follows_mismatch = true;
  bool penalises_slope = false;
  bool interpolates_linearly = false;
  bool equalises_means = false;
  bool regrids = true;
  /// Whether the lengths are those of a usual schedule, which is for a human head, and not the user's own.
  bool is_for_humans = false;
};

}  // namespace twinvox
