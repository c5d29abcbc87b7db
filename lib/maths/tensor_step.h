#pragma once

#include <cmath>
#include <cstdint>

#include "maths/centred_grid.h"

// The diffusion tensor by weighted least squares on the logarithm of the signal (Veraart and others, NeuroImage 2013,
// 81:335).

namespace twinvox {

/// The six elements in FSL's order, xx xy xz yy yz zz, and then the logarithm of the signal at b=0.
inline constexpr int tensor_terms = 7;

struct FitTensor {
  int volumes;
  std::int64_t voxels;
  const double* design;  ///< A row of tensor_terms for each volume.
  const float* signals;  ///< Volumes × voxels.
  float* tensors;        ///< Six for each voxel, in the design's units; zeros where there is no signal.

  TWINVOX_HOST_DEVICE void operator()(std::int64_t at) const {
    constexpr int weighted_fits = 1;      // More only add noise to FA.
    constexpr float floor_share = 1e-3F;  // Of the voxel's largest signal. Less is noise, and may be negative.
    float largest = 0;
    for (int n = 0; n < volumes; ++n) largest = clamped(signals[n * voxels + at], largest, INFINITY);
    double fit[tensor_terms] = {};
    for (int round = 0; round <= weighted_fits && largest > 0; ++round) {
      double normal[tensor_terms][tensor_terms + 1] = {};
      for (int n = 0; n < volumes; ++n) {
        const double* row = design + std::int64_t{n} * tensor_terms;
        const double measured = std::log(clamped(signals[n * voxels + at] / largest, floor_share, 1.0F));
        double predicted = 0;
        TWINVOX_UNROLL
        for (int i = 0; i < tensor_terms; ++i) predicted += row[i] * fit[i];
        // The bounds keep a wild fit from leaving too few volumes with any weight.
        const float root = clamped(std::exp(static_cast<float>(predicted)), floor_share, 2.0F);
        TWINVOX_UNROLL
        for (int i = 0; i < tensor_terms; ++i) {
          const double weighted = root * root * row[i];
          TWINVOX_UNROLL
          for (int j = i; j < tensor_terms; ++j) normal[i][j] += weighted * row[j];
          normal[i][tensor_terms] += weighted * measured;
        }
      }
      solve(normal, fit);
    }
    for (int i = 0; i < 6; ++i) tensors[6 * at + i] = static_cast<float>(fit[i]);
  }

 private:
  /// Gaussian elimination on the upper triangle, beside which stands the right-hand side.
  TWINVOX_HOST_DEVICE static void solve(double (*normal)[tensor_terms + 1], double* solution) {
    TWINVOX_UNROLL
    for (int k = 0; k < tensor_terms; ++k) {
      TWINVOX_UNROLL
      for (int i = k + 1; i < tensor_terms; ++i) {
        const double factor = normal[k][i] / normal[k][k];
        TWINVOX_UNROLL
        for (int j = i; j <= tensor_terms; ++j) normal[i][j] -= factor * normal[k][j];
      }
    }
    TWINVOX_UNROLL
    for (int k = tensor_terms - 1; k >= 0; --k) {
      double rest = normal[k][tensor_terms];
      TWINVOX_UNROLL
      for (int j = k + 1; j < tensor_terms; ++j) rest -= normal[k][j] * solution[j];
      solution[k] = rest / normal[k][k];
    }
  }
};

}  // namespace twinvox
