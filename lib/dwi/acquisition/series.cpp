#include "dwi/acquisition/series.h"

#include "backend/dwi_operations.h"
#include "core/error.h"
#include "core/parallel.h"

namespace twinvox {
namespace {

/// Sums of the squares of larger values would overflow float32.
constexpr float largest_value = 1e12F;

std::string describe(const Grid& grid) {
  std::string axes;
  for (int axis = 0; axis < 3; ++axis) {
    const Vec3 step = grid.step(axis);
    const int main = std::ranges::max({0, 1, 2}, {}, [&](int k) { return std::abs(step[k]); });
    axes += (step[main] > 0 ? "LPS" : "RAI")[main];
  }
  return fmt::format("{} voxels of {:.4g} x {:.4g} x {:.4g} mm, {}, from ({:.1f}, {:.1f}, {:.1f})", to_text(grid.size),
                     grid.spacing.x, grid.spacing.y, grid.spacing.z, axes, -grid.origin.x, -grid.origin.y,
                     grid.origin.z);
}

}  // namespace

void check_volume_size(const Grid& grid, const std::string& name) {
  if (grid.samples() > max_volume_voxels || std::ranges::max(grid.size) > max_volume_axis) {
    throw InputError("{} has {} voxels; the limits are {} along an axis and {} in a volume. Crop it", name,
                     to_text(grid.size), max_volume_axis, max_volume_voxels);
  }
}

Mat3 fsl_axes(const Mat3& direction) {
  return determinant(direction) > 0 ? direction * Mat3{{{-1, 0, 0}, {0, 1, 0}, {0, 0, 1}}} : direction;
}

void reverse_rows(std::span<float> samples, const CentredGrid& grid) {
  const int64_t plane = grid.slice_voxels(), width = grid.size.x;
  parallel_for(std::ssize(samples) / plane, [&](int64_t z) {
    for (int64_t row = z * plane; row < (z + 1) * plane; row += width)
      std::ranges::reverse(samples.subspan(row, width));
  });
}

bool SeriesSource::has_grid_of(const SeriesSource& other) const {
  const Grid &own = stored_grid_, &wanted = other.stored_grid_;
  bool same = own.size == wanted.size && norm(own.spacing - wanted.spacing) < 0.01 * norm(wanted.spacing);
  for (int corner = 0; corner < 8 && is_placed_ && other.is_placed_; ++corner) {
    Vec3 index;
    for (int axis = 0; axis < 3; ++axis) index[axis] = (corner >> axis & 1) * (own.size[axis] - 1);
    same = same && norm(own.position(index) - wanted.position(index)) < 0.3 * norm(wanted.spacing);
  }
  return same;
}

void SeriesSource::require_grid_of(const SeriesSource& other, const std::string& remedy) const {
  if (has_grid_of(other)) return;
  throw InputError("{} is not on the grid of {}: it has {}, against {}. {}", name(), other.name(),
                   describe(stored_grid_), describe(other.stored_grid_), remedy);
}

Pose SeriesSource::pose_to(const SeriesSource& other) const {
  if (!is_placed_ || !other.is_placed_) {
    other.require_grid_of(*this, "A header has neither qform nor sform to say where it lies; convert it again");
    return {};
  }
  return rigid_inverse(to_scanner(other.stored_grid_)) * to_scanner(stored_grid_);
}

void SeriesSource::check_values(std::span<const float> samples) const {
  const int64_t voxels = grid().voxels();
  const auto is_bad = [](float value) { return !(std::abs(value) <= largest_value); };
  std::vector<int64_t> bad(volumes());
  parallel_for(volumes(),
               [&](int64_t n) { bad[n] = std::ranges::count_if(samples.subspan(n * voxels, voxels), is_bad); });
  if (std::ranges::max(bad) == 0) return;
  const int64_t first = std::ranges::find_if(samples, is_bad) - samples.begin();
  const Int3 at = voxel_at(first % voxels, grid().size);
  throw InputError("{} holds {} at voxel ({}, {}, {}) of volume {}; {}", name(),
                   std::isnan(samples[first]) ? "NaN" : fmt::format("{:g}", samples[first]), at.x, at.y, at.z,
                   first / voxels,
                   std::isfinite(samples[first]) ? "scale it to values below 1e12" : "replace such values by zero");
}

void SeriesSource::reorient(std::span<float> samples) const {
  if (is_reversed()) reverse_rows(samples, grid_);
}

std::vector<float> SeriesSource::read_like(const SeriesSource& other) const {
  std::vector<float> values(samples());
  read(values);
  other.reorient(values);
  return values;
}

}  // namespace twinvox
