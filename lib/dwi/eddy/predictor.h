#pragma once

#include <span>

#include "dwi/eddy/problem.h"

// Each volume is predicted as a weighted sum of the others. Weights are volumes × volumes, by rows.
// The Gaussian process is after Andersson and Sotiropoulos (NeuroImage 2015, 122:166).

namespace twinvox {

/// The logarithms of: the angle over which directions are alike, the ratio over which b-values are, the variance
/// of the noise over that of the signal, and the power of b by which that grows.
struct Hyperparameters {
  std::array<double, 4> values{0.3, 0, -1.5, 0};
  bool fitted = false;
};

/// The mean of the other volumes of the same shell. A volume that has none predicts itself.
std::vector<float> mean_weights(const EddyProblem& problem);

/// A Gaussian process over directions and b-values for the weighted volumes, and the mean for the others.
/// Refits `hyperparameters` to `samples`, which are volumes × voxels. A `noise_factor` of 1 predicts best, and a larger
/// one smooths over directions.
std::vector<float> gaussian_process_weights(const EddyProblem& problem, std::span<const VolumeParameters> parameters,
                                            std::span<const float> samples, double noise_factor,
                                            Hyperparameters& hyperparameters);

}  // namespace twinvox
