#pragma once

#include <algorithm>
#include <array>
#include <span>
#include <string>

#include "core/range.h"
#include "core/vector.h"

namespace twinvox {

using Size3 = std::array<int64_t, 3>;

inline constexpr int64_t max_axis_samples = int64_t{1} << 20;
inline constexpr int64_t max_grid_samples = int64_t{1} << 40;

inline Vec3 to_vector(const Size3& index) {
  return {static_cast<double>(index[0]), static_cast<double>(index[1]), static_cast<double>(index[2])};
}

/// Where the samples of an image sit, in ITK's frame (LPS). The first axis is the fastest in memory.
struct Grid {
  Size3 size{1, 1, 1};
  Vec3 spacing{1, 1, 1};
  Vec3 origin;  ///< The centre of the first sample.
  Mat3 direction;

  int64_t samples() const { return size[0] * size[1] * size[2]; }
  Vec3 step(int axis) const { return spacing[axis] * direction.column(axis); }
  /// Takes an index to its position less the origin.
  Mat3 steps() const { return transposed({{step(0), step(1), step(2)}}); }
  /// The inverse of that.
  Mat3 to_index() const;
  Vec3 position(const Vec3& index) const { return origin + index.x * step(0) + index.y * step(1) + index.z * step(2); }
};

inline double smallest_spacing(const Grid& grid) { return std::min({grid.spacing.x, grid.spacing.y, grid.spacing.z}); }

/// A grid whose middle is the origin of the world.
Grid centred_grid(const Size3& size, const Vec3& spacing, const Mat3& direction = {});

/// One voxel that holds some points, of which there must be at least one.
Grid box_around(std::span<const Vec3> points);

/// The same samples in a frame that `rotation` leads to.
Grid rotated(Grid grid, const Mat3& rotation);

template <typename Visit>
void each_corner(const Vec3& low, const Vec3& high, const Visit& visit) {
  for (const double z : {low.z, high.z})
    for (const double y : {low.y, high.y})
      for (const double x : {low.x, high.x}) visit(Vec3{x, y, z});
}

/// A block of samples of a grid.
using Box = std::array<Range, 3>;

/// Some planes across an axis of a grid.
inline Box planes_of(const Size3& size, Range planes, int axis = 2) {
  Box box{Range{0, size[0]}, Range{0, size[1]}, Range{0, size[2]}};
  box[axis] = planes;
  return box;
}

inline int64_t samples_in(const Box& box) { return box[0].size() * box[1].size() * box[2].size(); }

/// The samples of a box, which may reach beyond the grid, as a grid of their own.
Grid part_of(Grid grid, const Box& box);

/// Samples that follow each other both in a box and in its grid.
struct Run {
  int64_t in_box = 0, in_grid = 0, count = 0;
};

/// The longest runs that make up some consecutive samples of a box.
std::vector<Run> runs_of(const Size3& grid_size, const Box& box, Range samples);

/// Puts consecutive samples of a box, starting `offset` samples into it, at their places in the whole grid.
void copy_into_box(std::span<const float> samples, const Box& box, int64_t offset, const Size3& grid_size,
                   std::span<float> whole);

/// Throws an InputError that starts with `name` unless the grid is finite, invertible and within the size limits.
void check_grid(const Grid& grid, const std::string& name);

/// "512 x 192 x 512"
std::string to_text(const Size3& size);

}  // namespace twinvox
