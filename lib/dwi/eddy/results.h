#pragma once

#include <functional>

#include "dwi/eddy/estimation.h"
#include "dwi/eddy/pairing.h"

namespace twinvox {

/// Takes whole volumes, in order, and may change them.
using VolumeSink = std::function<void(std::span<float>)>;

/// Resamples every volume once, from the acquired one.
void corrected_series(Estimation& estimation, const Estimate& estimate, bool replace_outliers, const VolumeSink& sink);

/// The same, unless the settings have a restoration_lambda. Then it makes one volume of each that pair_volumes() pairs.
void resampled_series(Estimation& estimation, const Estimate& estimate, bool replace_outliers, const VolumeSink& sink);
inline int64_t resampled_volumes(const EddyProblem& problem) {
  return problem.volumes() / (problem.settings.restoration_lambda ? 2 : 1);
}

/// An acquired volume, with its outliers replaced unless that is null.
void outlier_free_volume(const Level& level, const ReplacedSlices* replaced_slices, int64_t n, std::span<float> volume);
/// All of them.
void outlier_free_series(const Level& level, const ReplacedSlices& replaced_slices, const VolumeSink& sink);

/// Hands `residuals` each corrected volume less its prediction, and returns the contrast-to-noise maps: first that of
/// the unweighted volumes, then one for each shell. All are zero outside the mask.
std::vector<float> residuals_and_contrast(Estimation& estimation, Estimate estimate, const VolumeSink& residuals);

/// The field that `correction` undoes. Both must outlive it.
Susceptibility susceptibility_of(const Level& level, const Correction& correction);

/// From each voxel of the reference to where it was recorded, at the volume's mean pose: three volumes, in mm.
std::vector<float> displacement_field(const Level& level, const Correction& correction, int64_t volume);
/// The eddy field at each voxel of the reference, in Hz.
std::vector<float> eddy_field(const CentredGrid& grid, const EpiWarp& warp);

/// The mean position of a mask's voxels, and the mean of the products of their coordinates.
struct Moments {
  Vec3 mean;
  Mat3 products;
};
Moments moments_of(const Level& level);

/// The RMS distance between where two poses take the mask.
double rms_movement(const Moments& mask, const Pose& a, const Pose& b);

}  // namespace twinvox
