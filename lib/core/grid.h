#pragma once

#include <array>
#include <string>

#include "core/range.h"
#include "core/vector.h"

namespace twinvox {

using Size3 = std::array<int64_t, 3>;

inline constexpr int64_t max_axis_samples = int64_t{1} << 20;
inline constexpr int64_t max_grid_samples = int64_t{1} << 40;

/// Where the samples of an image sit, in ITK's frame (LPS). The first axis is the fastest in memory.
struct Grid {
  Size3 size{1, 1, 1};
  Vec3 spacing{1, 1, 1};
  Vec3 origin;  ///< The centre of the first sample.
  Mat3 direction;

  int64_t samples() const { return size[0] * size[1] * size[2]; }
  Vec3 step(int axis) const { return spacing[axis] * direction.column(axis); }
  Vec3 position(const Vec3& index) const { return origin + index.x * step(0) + index.y * step(1) + index.z * step(2); }
};

/// A block of samples of a grid.
using Box = std::array<Range, 3>;

/// Throws an InputError that starts with `name` unless the grid is finite, invertible and within the size limits.
void check_grid(const Grid& grid, const std::string& name);

/// "512 x 192 x 512"
std::string to_text(const Size3& size);

}  // namespace twinvox
