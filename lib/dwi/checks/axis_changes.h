#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <vector>

#include "core/vector.h"

namespace twinvox {

/// Each axis takes the component `from`, times `signs`.
struct AxisChange {
  std::array<int, 3> from{0, 1, 2};
  Vec3 signs{1, 1, 1};

  Vec3 operator()(const Vec3& g) const { return {signs.x * g[from[0]], signs.y * g[from[1]], signs.z * g[from[2]]}; }
  std::string text() const {
    std::array<std::string, 3> rows;
    for (int axis = 0; axis < 3; ++axis)
      rows[axis] = fmt::format("{}{}", signs[axis] < 0 ? "-" : "", "xyz"[from[axis]]);
    return fmt::format("{}", fmt::join(rows, ", "));
  }
};

/// All 24, up to the sign of the whole vector, which the signal does not show. The first changes nothing.
inline std::vector<AxisChange> axis_changes() {
  std::vector<AxisChange> changes;
  std::array<int, 3> from{0, 1, 2};
  for (bool more = true; more; more = std::ranges::next_permutation(from).found) {
    for (const Vec3& signs : {Vec3{1, 1, 1}, Vec3{-1, 1, 1}, Vec3{1, -1, 1}, Vec3{1, 1, -1}})
      changes.push_back({from, signs});
  }
  return changes;
}

}  // namespace twinvox
