#pragma once

#include <optional>
#include <span>

#include "core/grid.h"

namespace twinvox::registration {

/// A cone-beam scanner fills what lies outside a cylinder, whose ends may taper, with one value, often that of air. The
/// edge of that looks like skin. If the image has such a cylinder, this sets what lies outside to NaN, and returns its
/// diameter in mm.
std::optional<double> keep_field_of_view(const Grid& grid, std::span<float> values);

}  // namespace twinvox::registration
