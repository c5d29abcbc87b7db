#pragma once

#include "dwi/eddy/level.h"
#include "dwi/eddy/outliers.h"

// slice_to_volume.cpp defines update_slice_to_volume, and relaxation.cpp defines relax.

namespace twinvox {

/// What the comparison of volumes with their predictions found.
struct Residuals {
  const SliceSums& sums;
  std::span<const SliceScore> scores;  ///< Outliers are left out. May be empty.
  CentredGrid grid;                    ///< At full resolution.
  double radius = 0;                   ///< Of the head, in mm.
  bool searching = false;              ///< Far from the answer, where the residuals overstate the noise.
};

/// One Gauss-Newton step for all volumes together.
///
/// Besides the images it expects heads to move little between most volumes, and eddy fields to follow the gradient;
/// the data decide how strongly. Predictions cannot see what a whole shell has in common, so those two expectations
/// alone place each shell. With sums of no field terms it moves the poses only.
///
/// Returns the largest step in mm. `shell_variances` get how well the order in time fixes the pose of each shell
/// against the lowest weighted one. The first is that of all weighted volumes against the unweighted.
double update_parameters(const EddyProblem& problem, const Residuals& residuals,
                         std::vector<VolumeParameters>& parameters, std::vector<RigidParameters>& shell_variances);

/// One Gauss-Newton step for the movement within all volumes, whose `excitation_offsets` become cosine series
/// (Andersson et al., NeuroImage 2017, 152:450).
///
/// It expects that movement to be smooth, and fits its size to each volume, so that still ones stay still. Those also
/// settle the movement that a whole shell has in common, which predictions cannot see. `lambda` weighs the
/// expectation against the images. Returns the sums as they would be after the step, for the volumes' own update.
SliceSums update_slice_to_volume(const EddyProblem& problem, const Residuals& residuals,
                                 std::span<const VolumeParameters> parameters, double lambda,
                                 std::vector<RigidParameters>& excitation_offsets);

/// Each volume steps towards a prediction from the others, which step too. With few directions they overshoot, and
/// would swing for ever. So a step that undoes the one before is shortened, much as in Aitken's dynamic relaxation.
struct Relaxation {
  double share = 1;  ///< Of the last step that was taken.
  /// How far the last step went on in the direction of the one before, from -1 to 1. Zero for a first step.
  double persistence = 0;
  std::vector<float> last_step;  ///< At its full length: how it would move some points of each volume.
};

/// What a step changes.
struct SeriesParameters {
  std::vector<VolumeParameters> parameters;
  std::vector<RigidParameters> excitation_offsets;  ///< As in excitations.h; empty while volumes move whole.
};

/// Shortens the step that led from `before` to these. Returns the RMS distance by which it then moves the mask, in
/// the volume that it moves most.
double relax(const EddyProblem& problem, const Level& level, const SeriesParameters& before,
             std::span<VolumeParameters> parameters, std::span<RigidParameters> offsets, Relaxation& relaxation);

}  // namespace twinvox
