#include "registration/metric/pyramid.h"

#include <functional>
#include <random>

#include "core/parallel.h"
#include "maths/spline.h"
#include "numerics/banded_map.h"

namespace twinvox::registration {
namespace {

/// Adds `weight` times the row at y and z to `sums`.
using AddRow = std::function<void(int y, int z, float weight, float* sums)>;

BandedMap shrinking_map(int from, int to, double sigma) {
  constexpr double reach = 3.4;  // Standard deviations. The narrowest blur of a pyramid still meets a neighbour.
  std::vector<double> centres(to);
  for (int at = 0; at < to; ++at) centres[at] = (at + 0.5) * from / to - 0.5;
  // Without a reach each output is the input at its centre.
  return gaussian_map(from, centres, sigma == 0 ? 1 : sigma, sigma == 0 ? 0 : reach, Beyond::omitted);
}

/// Repeats the first and the last of `count` blocks outwards.
void repeat_ends(float* first, int64_t count, int64_t block) {
  float* last = first + (count - 1) * block;
  for (int k = 1; k <= spline_padding; ++k) {
    std::copy_n(first, block, first - k * block);
    std::copy_n(last, block, last + k * block);
  }
}

/// Blurs a volume by Gaussians of `sigma` of its voxels, and samples it with `to` voxels over the same extent. An axis
/// whose sigma is 0 must keep its size. The result is padded for a spline by repeating its faces.
Samples shrink(Int3 from, Int3 to, const Vec3& sigma, const AddRow& add_row) {
  const BandedMap along_x = shrinking_map(from.x, to.x, sigma.x), along_y = shrinking_map(from.y, to.y, sigma.y),
                  along_z = shrinking_map(from.z, to.z, sigma.z);
  const Int3 stored = padded(to);
  const int64_t width = from.x;
  Samples result(stored.product());
  // The axis along which nothing vectorises comes last, when the least is left.
  parallel_for(to.z, [&](int64_t z) {
    thread_local std::vector<float> plane_buffer;
    plane_buffer.assign(width * (from.y + 1), 0);
    float *plane = plane_buffer.data(), *line = plane + width * from.y;
    for (int y = 0; y < from.y; ++y)
      along_z.each_term(z, [&](int at, float weight) { add_row(y, at, weight, plane + y * width); });
    float* first_row = result.data() + offset_of({0, spline_padding, static_cast<int>(z) + spline_padding}, stored);
    for (int64_t y = 0; y < to.y; ++y) {
      std::fill_n(line, width, 0.0F);
      add_mapped(plane, width, along_y, y, line);
      float* out = first_row + y * stored.x + spline_padding;
      if (sigma.x == 0) {
        std::copy_n(line, width, out);
      } else {
        map_line(line, along_x, out);
      }
      repeat_ends(out, to.x, 1);
    }
    repeat_ends(first_row, to.y, stored.x);
  });
  repeat_ends(result.data() + spline_padding * stride_of(2, stored), to.z, stride_of(2, stored));
  return result;
}

constexpr int64_t max_level_voxels = int64_t{1} << 26;  // 256 MiB an array.
/// Standard deviations, in voxels: of the blur that images are taken to come with, and of a cubic B-spline.
constexpr double native_blur = 0.5, spline_blur = 0.57735;
/// A narrower Gaussian, sampled between voxels, would shift what it blurs; nor would it reach into missing voxels.
constexpr double least_sigma = 0.6;
/// A still narrower one gives a neighbour less than 0.4%.
constexpr double negligible_sigma = 0.3;

Grid grid_with_voxels_of(const Grid& finer, double voxel_mm) {
  constexpr double fewest = 10, worth_shrinking = 1.3;  // Voxels along an axis; and a ratio of their number.
  Grid grid = finer;
  Vec3 first;
  for (int axis = 0; axis < 3; ++axis) {
    const double count = finer.size[axis], wanted = std::max(fewest, std::ceil(count * finer.spacing[axis] / voxel_mm));
    if (count < worth_shrinking * wanted) continue;
    grid.size[axis] = static_cast<int64_t>(wanted);
    grid.spacing[axis] *= count / wanted;
    first[axis] = (count / wanted - 1) / 2;
  }
  grid.origin = finer.position(first);
  return grid;
}

/// How to get from samples on one grid to a level.
struct Shrinking {
  Shrinking(const Grid& finer, const Vec3& finer_blur_mm, double voxel_mm, bool must_blur)
      : from(as_int3(finer.size)), grid(grid_with_voxels_of(finer, voxel_mm)) {
    for (int axis = 0; axis < 3; ++axis) {
      const double lacking = std::pow(std::hypot(native_blur, spline_blur) * voxel_mm, 2) -
                             std::pow(std::hypot(finer_blur_mm[axis], spline_blur * grid.spacing[axis]), 2);
      sigma[axis] = std::sqrt(std::max(0.0, lacking)) / finer.spacing[axis];
      if (must_blur || grid.size[axis] != finer.size[axis]) sigma[axis] = std::max(sigma[axis], least_sigma);
      if (sigma[axis] < negligible_sigma) sigma[axis] = 0;
      blur_mm[axis] = std::hypot(finer_blur_mm[axis], sigma[axis] * finer.spacing[axis]);
    }
  }

  /// `value` takes an offset into the finer arrays, which have `padding` around them.
  template <typename Value>
  Samples of(int padding, Value value) const {
    const Int3 stored{from.x + 2 * padding, from.y + 2 * padding, from.z + 2 * padding};
    return shrink(from, as_int3(grid.size), sigma, [=, this](int y, int z, float weight, float* sums) {
      const Value local = value;  // Which the sums cannot alias.
      const int64_t row = offset_of({padding, y + padding, z + padding}, stored), width = from.x;
      for (int64_t x = 0; x < width; ++x) sums[x] += weight * local(row + x);
    });
  }

  Int3 from;
  Grid grid;
  Vec3 sigma, blur_mm;
};

template <typename Change>
void change_each(const Samples& samples, Change change) {
  const std::vector<Range> parts = split({0, std::ssize(samples.all())}, 1 << 16);
  parallel_for(std::ssize(parts), [&](int64_t part) {
    for (int64_t at = parts[part].begin; at < parts[part].end; ++at) change(samples.data()[at], at);
  });
}

/// The values were blurred with zeros for what is missing. This makes them means of what is known.
void divide_by_known(const PyramidLevel& level) {
  change_each(level.values, [known = level.known.data()](float& value, int64_t at) {
    value = std::min(1.0F, value / std::max(known[at], 1e-6F));
  });
}

PyramidLevel finest_level(const MaskedImage& image, const ImageStatistics& statistics, double voxel_mm) {
  const Shrinking shrinking(image.grid, native_blur * image.grid.spacing, voxel_mm, statistics.missing > 0);
  PyramidLevel level{shrinking.grid, shrinking.blur_mm};
  // At the faces the blur has seen only one side, and the other image may show where this one was cut.
  constexpr float no_margin_voxels = 4, whole_margin_voxels = 12;  // A thin slab cannot spare one.
  level.margin = std::clamp(
      (std::ranges::min(level.grid.size) - no_margin_voxels) / (whole_margin_voxels - no_margin_voxels), 0.0F, 1.0F);
  const float *values = image.values.data(), *mask = image.mask.data(), scale = 1 / (statistics.high - statistics.low);
  level.values = shrinking.of(0, [=](int64_t at) {
    const float scaled = clamped((values[at] - statistics.low) * scale, 0.0F, 1.0F);
    return statistics.is_known(values[at]) ? scaled : 0.0F;
  });
  if (!image.mask.empty()) level.trust = shrinking.of(0, [=](int64_t at) { return mask[at]; });
  if (statistics.missing == 0) return level;

  level.known = shrinking.of(0, [=](int64_t at) { return statistics.is_known(values[at]) ? 1.0F : 0.0F; });
  divide_by_known(level);
  if (image.mask.empty()) level.trust = Samples(std::ssize(level.known.all()));
  change_each(level.trust, [&](float& trust, int64_t at) {
    trust = (image.mask.empty() ? 1 : trust) * clamped(2 * level.known.data()[at] - 1, 0.0F, 1.0F);
  });
  return level;
}

PyramidLevel coarser_level(const PyramidLevel& finer, double voxel_mm) {
  const Shrinking shrinking(finer.grid, finer.blur_mm, voxel_mm, false);
  const auto plain = [&](const Samples& samples) {
    return samples.empty() ? Samples()
                           : shrinking.of(spline_padding, [from = samples.data()](int64_t at) { return from[at]; });
  };
  PyramidLevel level{
      .grid = shrinking.grid, .blur_mm = shrinking.blur_mm, .known = plain(finer.known), .trust = plain(finer.trust)};
  if (finer.known.empty()) {
    level.values = plain(finer.values);
    return level;
  }
  level.values = shrinking.of(spline_padding, [values = finer.values.data(), known = finer.known.data()](int64_t at) {
    return values[at] * known[at];
  });
  divide_by_known(level);
  return level;
}

PyramidLevel relative_level(const PyramidLevel& finest, const PyramidLevel& smooth) {
  // Keeps the noise in air from being magnified.
  constexpr float floor = 0.04F;
  PyramidLevel level{.grid = finest.grid,
                     .blur_mm = finest.blur_mm,
                     .values = Samples(std::ssize(finest.values.all())),
                     .trust = finest.trust,
                     .margin = finest.margin};
  const Int3 stored = padded(as_int3(finest.grid.size)), coarse = padded(as_int3(smooth.grid.size));
  const Affine pad = shift_by({spline_padding, spline_padding, spline_padding});
  const Affine to_coarse = pad * inverse(index_to_world(smooth.grid)) * index_to_world(finest.grid) * inverse(pad);
  const Float3 first = narrowed(to_coarse.offset), step = narrowed(to_coarse.matrix * Vec3{1, 1, 1});
  parallel_for(stored.z, [&](int64_t z) {
    std::vector<float> line(coarse.x + 1);
    for (int y = 0; y < stored.y; ++y) {
      for (int x = 0; x <= coarse.x; ++x)
        line[x] =
            floor + sample_linear(smooth.values.data(), coarse, {1.0F * x, first.y + y * step.y, first.z + z * step.z});
      const int64_t row = offset_of({0, y, static_cast<int>(z)}, stored);
      const float* values = finest.values.data() + row;
      float* relative = level.values.data() + row;
      for (int x = 0; x < stored.x; ++x) {
        const float at = clamped(first.x + x * step.x, 0.0F, coarse.x - 1.0F);
        const int left = static_cast<int>(at);
        relative[x] = line[left] + (at - left) * (line[left + 1] - line[left]);
      }
      for (int x = 0; x < stored.x; ++x) relative[x] = values[x] / (values[x] + relative[x]);
    }
  });
  return level;
}

/// One point at a random place in each cell of a box, whose edges are the columns of `box`, in indices of the level.
std::vector<MatchPoint> points_in(const PyramidLevel& level, const Affine& box, int64_t cells, const Vec3& centre) {
  const Affine to_position = shift_by(-1 * centre) * index_to_world(level.grid);
  const Mat3 edges = to_position.matrix * box.matrix;
  const double cell_mm = std::cbrt(std::abs(determinant(edges)) / cells);
  Vec3 counts;
  for (int axis = 0; axis < 3; ++axis)
    counts[axis] = std::clamp(std::round(norm(edges.column(axis)) / cell_mm), 1.0, std::sqrt(cells));

  constexpr float least_weight = 0.01F;  // A lighter point is not worth its time.
  const Target target = level.target();
  std::vector<std::vector<MatchPoint>> planes(static_cast<size_t>(counts.z));
  parallel_for(std::ssize(planes), [&](int64_t z) {
    std::mt19937 random(z);
    const auto within = [&](double cell, int axis) { return (cell + random() * 0x1p-32) / counts[axis]; };
    for (int y = 0; y < counts.y; ++y) {
      for (int x = 0; x < counts.x; ++x) {
        const Vec3 index = box({within(x, 0), within(y, 1), within(z, 2)});
        const float weight = target.weight_at(narrowed(index));
        if (weight < least_weight) continue;
        planes[z].push_back({narrowed(to_position(index)),
                             sample_spline(target.values, target.size, target.basis, narrowed(index)), weight});
      }
    }
  });
  std::vector<MatchPoint> points;
  for (const std::vector<MatchPoint>& plane : planes) points.insert(points.end(), plane.begin(), plane.end());
  return points;
}

}  // namespace

double finest_voxel_mm(const Grid& fixed, const Grid& moving) {
  double voxel_mm = std::cbrt(std::max(std::abs(determinant(fixed.steps())), std::abs(determinant(moving.steps()))));
  for (const Grid& grid : {fixed, moving}) {
    while (grid_with_voxels_of(grid, voxel_mm).samples() > max_level_voxels) voxel_mm *= 1.1;
  }
  return voxel_mm;
}

int64_t pyramid_bytes(const Grid& grid, double finest_mm, bool is_masked) {
  constexpr int plain_bytes = 11, masked_bytes = 24;  // Of all levels, for each voxel of the finest.
  return padded(as_int3(grid_with_voxels_of(grid, finest_mm).size)).product() *
         (is_masked ? masked_bytes : plain_bytes);
}

Pyramid::Pyramid(const MaskedImage& image, double finest_mm, bool whole_range)
    : name_(image.name), grid_(image.grid), finest_mm_(finest_mm), statistics_(statistics_of(image, whole_range)) {
  levels_.emplace(0, finest_level(image, statistics_, finest_mm));
}

const PyramidLevel& Pyramid::level(int step) {
  if (levels_.contains(step)) return levels_.at(step);
  if (step == relative_step) return levels_[step] = relative_level(level(0), level(2));
  PyramidLevel coarser = coarser_level(level(std::max(0, step / 2 * 2 - 2)), voxel_mm(step));
  if (step == 1) {
    // A registration may end here, so it keeps clear of faces and of what is masked. Coarser levels can spare no
    // voxels.
    coarser.margin = level(0).margin;
    change_each(coarser.trust, [](float& trust, int64_t) { trust *= trust * trust; });
  }
  return levels_[step] = std::move(coarser);
}

std::vector<MatchPoint> Pyramid::scatter(int step, int64_t count) {
  constexpr double contrast_deviations = 3;  // Hold nearly all of it.
  constexpr int64_t most_retry_ratio = 64;   // Bounds the second try, within a sparse mask.
  Affine box;
  for (int axis = 0; axis < 3; ++axis) {
    const double reach = step <= 1 ? INFINITY : contrast_deviations * statistics_.spread[axis];
    box.offset[axis] = std::max(statistics_.bounds[axis].begin - 0.5, statistics_.centre[axis] - reach);
    box.matrix.rows[axis][axis] =
        std::min(statistics_.bounds[axis].end - 0.5, statistics_.centre[axis] + reach) - box.offset[axis];
  }
  const PyramidLevel& own = level(step);
  box = inverse(index_to_world(own.grid)) * index_to_world(grid_) * box;
  std::vector<MatchPoint> points = points_in(own, box, count, centre());
  if (std::ssize(points) > count / 2) return points;
  return points_in(own, box, count * count / std::max(std::ssize(points), count / most_retry_ratio), centre());
}

}  // namespace twinvox::registration
