#pragma once

#include "core/monitor.h"
#include "dwi/eddy/level.h"
#include "dwi/eddy/problem.h"

// How the susceptibility field changes as the head pitches and rolls (Andersson et al., NeuroImage 2018, 171:277).

namespace twinvox {

struct FieldChanges {
  std::vector<float> hz_per_degree;  ///< Two volumes on the grid of the field, or none.
  std::vector<float> coefficients;   ///< The splines that estimation has added to the initial volumes.
};

/// Pitch and roll in degrees, for a pose that starts from where the field was measured.
inline std::array<double, 2> tilt_of(const Pose& pose) {
  const RigidParameters parameters = to_eddy(pose);
  return {degrees(parameters[3]), degrees(parameters[4])};
}

/// One Gauss-Newton step for both fields, from how the residuals of all volumes follow their tilts.
///
/// Each shell's mean image stands in for its volumes in the derivatives. That leaves only a weighted sum of the series
/// to the backend, which mix() already computes.
///
/// `engine` holds the corrected series, which this overwrites, and `summary` is of its merged shells. `prediction` has
/// a row of weights for each volume.
void update_field_changes(const EddyProblem& problem, const Level& level, std::span<const VolumeParameters> parameters,
                          std::span<const float> prediction, const GroupMeans& summary, SeriesEngine& engine,
                          Monitor& monitor, FieldChanges& changes);

}  // namespace twinvox
