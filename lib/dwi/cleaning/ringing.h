#pragma once

#include <functional>
#include <optional>

#include "backend/backend.h"
#include "maths/centred_grid.h"

// The method is in maths/subvoxel_shifts.h.

namespace twinvox {

struct RingingSettings {
  int slice_axis = 2;
  /// The axis along which 6/8 of k-space was recorded and the rest filled with zeros. That adds ringing of twice the
  /// width (Lee and others, Magn. Reson. Med. 2021, 86:2733).
  std::optional<int> partial_axis;
};

/// Throws an InputError for slices that are too small or too large, or a partial axis across them.
void check_ringing(const std::string& name, const CentredGrid& grid, const RingingSettings& settings);

/// Of any number of volumes, in place. `progress` gets each further share that is done.
void remove_ringing(std::span<float> samples, const CentredGrid& grid, const RingingSettings& settings,
                    Backend& backend, const Limits& limits, const std::function<void(double)>& progress);

}  // namespace twinvox
