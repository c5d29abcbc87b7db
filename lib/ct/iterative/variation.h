#pragma once

#include <span>

#include "core/grid.h"

namespace twinvox::ct {

/// How many more volumes reduce_variation() holds.
inline constexpr int64_t variation_copies = 4;

/// Moves a volume towards the x that minimises ½ Σ (x − volume)² + weight Σ |∇x|, with x ≥ 0 if `positive`.
/// By gradient projection on the dual problem (Beck and Teboulle, 2009), without their acceleration.
void reduce_variation(const Size3& size, double weight, bool positive, std::span<float> volume, int steps = 20);

}  // namespace twinvox::ct
