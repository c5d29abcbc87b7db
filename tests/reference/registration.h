#pragma once

#include "backend/registration_operations.h"
#include "core/vector.h"

namespace twinvox::reference {

/// The joint histogram, in points, with each point's index moved by `nudge` times its position and 1 while its weight
/// stays. `nudge` has the layout of a Matcher's slopes.
std::vector<double> joint_histogram(const registration::Matching& matching, const registration::IndexMap& map,
                                    const std::array<double, registration::slope_terms>& nudge = {});

/// The source's value at each index.
std::vector<double> interpolate_at(const registration::ResampleSource& source, std::span<const Vec3> indices);

}  // namespace twinvox::reference
