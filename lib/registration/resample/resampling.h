#pragma once

#include <functional>

#include "backend/backend.h"
#include "backend/registration_operations.h"
#include "core/affine.h"
#include "core/monitor.h"

namespace twinvox::registration {

/// Throws an InputError if an index would pass 2^29.
GridMap grid_map(const Grid& from, const Affine& transform, const Grid& to);

/// The least that resample_planes() needs besides the source itself.
Memory resampling_memory(const ResampleSource& source, const Size3& size, bool is_gpu);

/// Resamples some planes of a grid, in slabs that fit the limits, and hands each slab to `use`.
void resample_planes(const ResampleSource& source, const GridMap& map, const Size3& size, Range planes,
                     Backend& backend, const Limits& limits, Monitor& monitor,
                     const std::function<void(Range, std::span<float>)>& use);

}  // namespace twinvox::registration
