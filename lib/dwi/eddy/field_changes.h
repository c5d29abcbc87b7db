#pragma once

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
class FieldChangeStep {
 public:
  /// `prediction` has a row of weights for each volume.
  FieldChangeStep(const EddyProblem& problem, std::span<const VolumeParameters> parameters,
                  std::span<const float> prediction);

  /// Mixing the corrected series with these leaves sums() volumes at its start.
  const std::vector<float>& weights() const { return weights_; }
  int64_t sums() const { return 2 * std::ssize(groups_); }

  /// `summary` is of the merged shells, before the mixing.
  void take(const Level& level, const GroupMeans& summary, std::span<const float> summed, FieldChanges& changes) const;

 private:
  /// The volumes of one shell and one direction of phase encoding.
  struct Group {
    std::vector<int64_t> volumes;
    double products[2][2] = {};  ///< Of their leverages.
  };

  std::vector<std::array<double, 2>> leverages(const Group& group, std::span<const VolumeParameters> parameters) const;
  double variance_of(const Group& group, const GroupMeans& summary) const;

  const EddyProblem& problem_;
  std::span<const float> prediction_;
  std::vector<Group> groups_;
  std::vector<float> weights_;
};

}  // namespace twinvox
