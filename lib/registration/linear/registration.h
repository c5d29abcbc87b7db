#pragma once

#include "registration/metric/metric_level.h"

// A search over shifts and rotations, the project's own, and then BFGS (bfgs.h) from coarse to fine, on the measures
// of metric/metric_level.h.

namespace twinvox::registration {

struct Settings {
  Model model = Model::rigid;
  Metric metric = Metric::mutual_information;
  double search_degrees = 45;  ///< With 0, only the start is refined.
  int iterations = 100;        ///< At most, at each resolution.
  bool is_rough = false;       ///< Takes fewer points and resolutions, for a deformation to go on from.
};

struct Fit {
  Affine transform;
  double information = 0;  ///< See Similarity.
  double overlap = 0;      ///< The share of the smaller image that meets the other.
  bool has_converged = false;
};

/// For a Record.
void each_array(auto& fit, const auto& visit) {
  visit("transform", fit.transform);
  visit("information", fit.information);
  visit("overlap", fit.overlap);
  visit("has_converged", fit.has_converged);
}

/// Volumes must have this many voxels along each axis.
inline constexpr int64_t fewest_voxels = 4;

/// Finds the transform from the fixed image to the moving one, as `start` followed or preceded by one of the model's.
/// Throws an InputError if what counts of them does not meet.
Fit register_pair(Pyramid& fixed, Pyramid& moving, const Affine& start, const Settings& settings, Backend& backend,
                  const Limits& limits, Monitor& monitor);

}  // namespace twinvox::registration
