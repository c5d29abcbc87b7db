#pragma once

#include "dwi/eddy/level.h"
#include "dwi/eddy/problem.h"

namespace twinvox {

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
  std::vector<RigidParameters> excitation_offsets;  ///< As in excitations.h; empty while volumes move as a whole.
};

/// Shortens the step that led from `before` to `after`. Returns the RMS distance by which it then moves the mask, in
/// the volume that it moves most.
double relax(const EddyProblem& problem, const Level& level, const SeriesParameters& before, SeriesParameters& after,
             Relaxation& relaxation);

}  // namespace twinvox
