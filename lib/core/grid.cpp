#include "core/grid.h"

#include "core/affine.h"
#include "core/error.h"

namespace twinvox {

Mat3 Grid::to_index() const { return inverse(steps()); }

Grid part_of(Grid grid, const Box& box) {
  grid.origin = grid.position(to_vector({box[0].begin, box[1].begin, box[2].begin}));
  grid.size = {box[0].size(), box[1].size(), box[2].size()};
  return grid;
}

Grid centred_grid(const Size3& size, const Vec3& spacing, const Mat3& direction) {
  Grid grid{.size = size, .spacing = spacing, .direction = direction};
  grid.origin = -0.5 * (grid.steps() * to_vector({size[0] - 1, size[1] - 1, size[2] - 1}));
  return grid;
}

Grid box_around(std::span<const Vec3> points) {
  constexpr double least_side = 1e-6;
  Grid box;
  for (int axis = 0; axis < 3; ++axis) {
    const auto [low, high] = std::ranges::minmax(points, {}, [=](const Vec3& point) { return point[axis]; });
    box.spacing[axis] = std::max(least_side, high[axis] - low[axis]);
    box.origin[axis] = (low[axis] + high[axis]) / 2;
  }
  return box;
}

Grid rotated(Grid grid, const Mat3& rotation) {
  grid.origin = rotation * grid.origin;
  grid.direction = rotation * grid.direction;
  return grid;
}

std::vector<Run> runs_of(const Size3& grid_size, const Box& box, Range samples) {
  std::vector<Run> runs;
  for (int64_t at = samples.begin; at < samples.end;) {
    const int64_t x = at % box[0].size(), line = at / box[0].size();
    const int64_t y = box[1].begin + line % box[1].size(), z = box[2].begin + line / box[1].size();
    const Run run{at, (z * grid_size[1] + y) * grid_size[0] + box[0].begin + x,
                  std::min(box[0].size() - x, samples.end - at)};
    if (!runs.empty() && runs.back().in_grid + runs.back().count == run.in_grid) {
      runs.back().count += run.count;
    } else {
      runs.push_back(run);
    }
    at += run.count;
  }
  return runs;
}

void copy_into_box(std::span<const float> samples, const Box& box, int64_t offset, const Size3& grid_size,
                   std::span<float> whole) {
  for (const Run& run : runs_of(grid_size, box, {offset, offset + std::ssize(samples)}))
    std::ranges::copy(samples.subspan(run.in_box - offset, run.count), whole.begin() + run.in_grid);
}

void check_grid(const Grid& grid, const std::string& name) {
  const auto [smallest, largest] = std::ranges::minmax(grid.size);
  if (smallest < 1) throw InputError("{} has size {}; every size must be at least 1", name, to_text(grid.size));
  if (largest > max_axis_samples || grid.samples() > max_grid_samples) {
    throw InputError("{} is too large at {}; the limits are {} samples along an axis and 2^40 in all. Check the size",
                     name, to_text(grid.size), max_axis_samples);
  }
  for (int axis = 0; axis < 3; ++axis) {
    if (!(grid.spacing[axis] >= 1e-12 && grid.spacing[axis] <= 1e12)) {
      throw InputError("{} has spacing {}; give a positive spacing between 1e-12 and 1e12", name, grid.spacing[axis]);
    }
    if (!(std::abs(grid.origin[axis]) <= 1e15)) {
      throw InputError("{} has origin {}; give a finite origin within 1e15", name, grid.origin[axis]);
    }
  }
  const double volume = std::abs(determinant(grid.direction));
  if (!(volume > 1e-6 && volume < 1e6)) {
    throw InputError("{} has a singular direction matrix; give three independent axes", name);
  }
}

std::string to_text(const Size3& size) { return fmt::format("{} x {} x {}", size[0], size[1], size[2]); }

}  // namespace twinvox
