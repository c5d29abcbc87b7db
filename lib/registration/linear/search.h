#pragma once

#include "registration/linear/bfgs.h"

namespace twinvox::registration {

/// Keeps the `most` candidates with the best score, the best first, that lie at least `apart_mm` from each other.
/// A guess must beat the user's start clearly, so that a symmetric object stays as it lies.
void keep_best(const MetricLevel& level, std::vector<Candidate>& candidates, size_t most, double apart_mm);

/// Tries shifts, and rotations of up to `radians`, around a start. Returns the few that score best.
std::vector<Candidate> search(const ImagePair& pair, int step, const Affine& start, double radians);

}  // namespace twinvox::registration
