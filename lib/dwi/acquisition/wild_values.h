#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "maths/centred_grid.h"

// A voxel of a million among thousands, as a division by almost zero leaves, outweighs the rest of the series in every
// least-squares fit, and rings through every spline.

namespace twinvox {

struct WildValue {
  std::int64_t volume = 0, offset = 0;
  float replacement = 0;  ///< The median of its sound neighbours in the slice.
};

/// Values far above the bright end of their group's volumes, unless those show something as bright at that place.
/// `groups` gives each volume a number that it shares with those of the same contrast.
std::vector<WildValue> find_wild_values(const CentredGrid& grid, std::span<const float> samples,
                                        std::span<const int> groups);

/// Returns a warning that names the volumes of `series`, if there were any such values.
std::optional<std::string> replace_wild_values(const CentredGrid& grid, std::span<const WildValue> found,
                                               std::span<float> samples, const std::string& series);

}  // namespace twinvox
