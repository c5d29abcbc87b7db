#include "registration/metric/masked_image.h"

#include <algorithm>
#include <mutex>

#include "core/error.h"
#include "core/parallel.h"

namespace twinvox::registration {
namespace {

constexpr int64_t sampled_per_axis = 56;  // Bounds the time that quantiles and moments take.

/// Calls `visit(index, offset)` for at most `most` voxels along each axis of a box.
template <typename Visit>
void visit_evenly(const Grid& grid, const Box& box, int64_t most, Visit visit) {
  const auto stride = [&](int axis) { return divide_up(box[axis].size(), most); };
  for (int64_t z = box[2].begin + stride(2) / 2; z < box[2].end; z += stride(2)) {
    for (int64_t y = box[1].begin + stride(1) / 2; y < box[1].end; y += stride(1)) {
      for (int64_t x = box[0].begin + stride(0) / 2; x < box[0].end; x += stride(0))
        visit(to_vector({x, y, z}), (z * grid.size[1] + y) * grid.size[0] + x);
    }
  }
}

/// CT scanners fill the corners outside their field of view with one value far below that of air.
float evident_padding(const MaskedImage& image) {
  constexpr float below_air = -1500;  // In Hounsfield units.
  const Size3& size = image.grid.size;
  const float corner = image.values[size[2] / 2 * size[1] * size[0]];
  if (!(corner <= below_air)) return NAN;
  int64_t equal = 0, others_as_low = 0, all = 0;
  visit_evenly(image.grid, planes_of(size, {0, size[2]}), sampled_per_axis, [&](const Vec3&, int64_t offset) {
    ++all;
    if (image.values[offset] <= below_air) ++(image.values[offset] == corner ? equal : others_as_low);
  });
  constexpr int64_t most_voxels_per_padding = 100, least_padding_per_other = 4;  // Or it is just a low value.
  return equal > all / most_voxels_per_padding && equal < all && others_as_low < equal / least_padding_per_other
             ? corner
             : NAN;
}

bool counts(const MaskedImage& image, const ImageStatistics& statistics, int64_t offset) {
  return statistics.is_known(image.values[offset]) && (image.mask.empty() || image.mask[offset] > 0);
}

void find_bounds(const MaskedImage& image, ImageStatistics& statistics) {
  const Size3& size = image.grid.size;
  statistics.bounds = {Range{size[0], 0}, Range{size[1], 0}, Range{size[2], 0}};
  int64_t counted = 0;
  std::mutex mutex;
  parallel_for(size[2], [&](int64_t z) {
    Box box{Range{size[0], 0}, Range{size[1], 0}, Range{z, z + 1}};
    int64_t known_here = 0, counted_here = 0;
    for (int64_t y = 0; y < size[1]; ++y) {
      const int64_t row = (z * size[1] + y) * size[0];
      int known = 0;
      for (const float value : image.values.subspan(row, size[0]))
        known += static_cast<int>(statistics.is_known(value));
      known_here += known;
      int64_t first = 0, end = size[0];
      while (first < end && !counts(image, statistics, row + first)) ++first;
      while (first < end && !counts(image, statistics, row + end - 1)) --end;
      if (first == end) continue;
      counted_here += end - first;
      box[0] = {std::min(box[0].begin, first), std::max(box[0].end, end)};
      box[1] = {std::min(box[1].begin, y), y + 1};
    }
    const std::scoped_lock lock(mutex);
    statistics.missing += size[0] * size[1] - known_here;
    counted += counted_here;
    for (int axis = 0; axis < 3 && counted_here > 0; ++axis) {
      Range& all = statistics.bounds[axis];
      all = {std::min(all.begin, box[axis].begin), std::max(all.end, box[axis].end)};
    }
  });
  statistics.cubic_mm = counted * std::abs(determinant(image.grid.steps()));
}

float rounded_quantile(std::vector<float>& values, double share) {
  const auto at = values.begin() + std::llround(share * (values.size() - 1));
  std::nth_element(values.begin(), at, values.end());
  return *at;
}

/// Returns the median.
float find_range(const MaskedImage& image, bool whole_range, ImageStatistics& statistics) {
  constexpr double tail_share = 0.001;  // A few extreme voxels must not squeeze the rest into one bin.
  std::vector<float> values;
  visit_evenly(image.grid, statistics.bounds, sampled_per_axis, [&](const Vec3&, int64_t offset) {
    if (counts(image, statistics, offset)) values.push_back(image.values[offset]);
  });
  if (!values.empty() && !whole_range)
    statistics.low = rounded_quantile(values, tail_share), statistics.high = rounded_quantile(values, 1 - tail_share);
  if (statistics.low == statistics.high) {
    statistics.low = INFINITY, statistics.high = -INFINITY;
    visit_evenly(image.grid, statistics.bounds, max_axis_samples, [&](const Vec3&, int64_t offset) {
      if (!counts(image, statistics, offset)) return;
      statistics.low = std::min(statistics.low, image.values[offset]);
      statistics.high = std::max(statistics.high, image.values[offset]);
    });
  }
  return values.empty() ? statistics.low : rounded_quantile(values, 0.5);
}

void find_contrast(const MaskedImage& image, float median, ImageStatistics& statistics) {
  double total = 0;
  Vec3 sums, squares;
  visit_evenly(image.grid, statistics.bounds, sampled_per_axis, [&](const Vec3& index, int64_t offset) {
    // The floor centres an image whose few details this sample misses.
    const double value = counts(image, statistics, offset) ? image.values[offset] : median;
    const double contrast =
        (std::clamp<double>(value, statistics.low, statistics.high) - median) / (statistics.high - statistics.low);
    const double weight = contrast * contrast + 1e-9;
    total += weight;
    sums = sums + weight * index;
    squares = squares + weight * Vec3{index.x * index.x, index.y * index.y, index.z * index.z};
  });
  statistics.centre = (1 / total) * sums;
  double cubic_mm = std::abs(determinant(image.grid.steps()));
  for (int axis = 0; axis < 3; ++axis) {
    constexpr double most_spreads_across = 24;  // One bright speck must not stand for the whole image.
    const double least = statistics.bounds[axis].size() / most_spreads_across;
    statistics.spread[axis] =
        std::sqrt(std::max(least * least, squares[axis] / total - std::pow(statistics.centre[axis], 2)));
    cubic_mm *= std::sqrt(12.0) * statistics.spread[axis];
  }
  statistics.size_mm = std::cbrt(cubic_mm);
}

}  // namespace

ImageStatistics statistics_of(const MaskedImage& image, bool whole_range) {
  ImageStatistics statistics{.padding = image.padding ? *image.padding : evident_padding(image)};
  find_bounds(image, statistics);
  const char* where = image.mask.empty() ? "" : " within its mask";
  if (statistics.cubic_mm == 0) {
    throw InputError("{} has only NaN, infinite or padding values{}, so there is nothing to register; check the file",
                     image.name, where);
  }
  const float median = find_range(image, whole_range, statistics);
  if (!(statistics.high - statistics.low > 1e-30F)) {
    throw InputError("{} is constant{}: every voxel is {:g}, so there is nothing to register. Check the file{}",
                     image.name, where, statistics.low, image.mask.empty() ? "" : ", or widen the mask");
  }
  find_contrast(image, median, statistics);
  statistics.unmasked_centre = statistics.centre;
  if (!image.mask.empty())
    statistics.unmasked_centre =
        statistics_of({image.name, image.grid, image.values, {}, statistics.padding}, whole_range).centre;
  return statistics;
}

}  // namespace twinvox::registration
