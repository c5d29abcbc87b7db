#include "ct/calibrate/reduced_scan.h"

#include "core/parallel.h"
#include "ct/geometry/orbit.h"

namespace twinvox::ct {
namespace {

constexpr int64_t reduced_columns = 1024, reduced_rows = 96;  // These bound the time and the memory.

/// Replaces single pixels that stand far out from both their neighbours and the row's roughness: dead ones, and
/// zingers.
void drop_spikes(std::span<const float> row, std::span<float> mended) {
  constexpr float least_ratio = 4;
  const int64_t width = std::ssize(row);
  float roughness = 0;
  for (int64_t x = 1; x < width; ++x) roughness += std::abs(row[x] - row[x - 1]);
  roughness /= static_cast<float>(width);
  std::ranges::copy(row, mended.begin());
  for (int64_t x = 2; x + 2 < width; ++x) {
    const float left = row[x - 1], right = row[x + 1], between = (left + right) / 2;
    const float usual = roughness + std::abs(left - right) + std::abs(left - row[x - 2]) + std::abs(right - row[x + 2]);
    mended[x] = std::abs(row[x] - between) > least_ratio * usual ? between : row[x];
  }
}

}  // namespace

ChosenViews views_with_opposites(const Geometry& geometry, const Grid& detector, int64_t most) {
  const std::vector<double> angles = geometry.source_angles();
  const Orbit orbit(angles);
  std::vector<size_t> useful = orbit.without_repeats();
  const auto distinct = static_cast<double>(useful.size());
  const RtkView& first = geometry.views.front().rtk();
  const double fan =
      first.parallel() ? 0 : std::abs(static_cast<double>(detector.size[0]) * detector.spacing.x / first.sdd);
  constexpr double spare_steps = 3;
  const double reach = orbit.arc() - pi + fan + spare_steps * orbit.arc() / distinct;
  std::erase_if(useful, [&](size_t view) {
    const double travelled = wrap(angles[view] - orbit.start() + 1e-9);
    return travelled > reach && travelled < orbit.arc() - reach;
  });
  const int64_t count = std::ssize(useful), kept = std::min(count, most);
  // Three steps of a full scan.
  ChosenViews chosen{.widest_gap = 6 * pi / distinct * static_cast<double>(count) / static_cast<double>(kept)};
  // An arc keeps both its ends, and a circle its pairs of opposite views.
  const int64_t ends = orbit.has_gap() ? 1 : 0;
  for (int64_t slot = 0; slot < kept; ++slot)
    chosen.views.push_back(useful[slot * (count - ends) / std::max<int64_t>(kept - ends, 1)]);
  return chosen;
}

ChosenViews views_near_ends(const Geometry& geometry, int64_t most) {
  const std::vector<size_t> all = Orbit(geometry.source_angles()).without_repeats();
  const int64_t count = std::ssize(all), each = most / 2;
  if (count <= most) return {all};
  ChosenViews chosen{std::vector<size_t>(2 * each)};
  for (int64_t slot = 0; slot < each; ++slot) {
    const int64_t skipped = (count / 2 - each) * slot * slot * slot / (each * each * each);
    chosen.views[slot] = all[slot + skipped];
    chosen.views[2 * each - 1 - slot] = all[count - 1 - slot - skipped];
  }
  return chosen;
}

ReducedScan::ReducedScan(const Source& views, ChosenViews chosen)
    : chosen_(std::move(chosen)),
      grid_(views.grid()),
      bin_{divide_up(grid_.size[0], reduced_columns), divide_up(grid_.size[1], reduced_rows)} {
  grid_.origin = grid_.position(0.5 * to_vector({bin_[0] - 1, bin_[1] - 1, 0}));
  for (int axis = 0; axis < 2; ++axis) {
    grid_.size[axis] /= bin_[axis];
    grid_.spacing[axis] *= static_cast<double>(bin_[axis]);
  }
  grid_.size[2] = std::ssize(chosen_.views);
  values_.resize(grid_.samples());
  parallel_for(grid_.size[2], [&](int64_t slot) { load(views, slot); });
  const std::vector<float> pattern = stripes();
  parallel_for(grid_.size[2], [&](int64_t slot) {
    std::ranges::transform(image(slot), pattern, image(slot).begin(), std::minus());
    blur(image(slot));
  });
}

Geometry ReducedScan::of_slots(const Geometry& geometry) const {
  Geometry slots;
  for (const size_t view : chosen_.views) slots.views.push_back(geometry.views[view]);
  return slots;
}

std::span<float> ReducedScan::image(int64_t slot) {
  const int64_t pixels = grid_.size[0] * grid_.size[1];
  return std::span(values_).subspan(slot * pixels, pixels);
}

void ReducedScan::load(const Source& views, int64_t slot) {
  constexpr int64_t pixels_at_once = 65536;
  const int64_t full_width = views.grid().size[0], width = grid_.size[0];
  const int64_t step = divide_up(pixels_at_once, full_width * bin_[1]);
  std::vector<float> band(full_width * bin_[1] * std::min(step, grid_.size[1])), line(full_width), mended(full_width);
  for (const Range rows : split({0, grid_.size[1]}, step)) {
    views.read(static_cast<int64_t>(chosen_.views[slot]), {rows.begin * bin_[1], rows.end * bin_[1]},
               std::span(band).first(rows.size() * bin_[1] * full_width));
    for (int64_t row = 0; row < rows.size(); ++row) {
      std::ranges::fill(line, 0);
      for (int64_t y = row * bin_[1]; y < (row + 1) * bin_[1]; ++y)
        for (int64_t x = 0; x < full_width; ++x) line[x] += band[y * full_width + x];
      // A run for a few slices checks only their rows.
      for (float& value : line) value = std::isfinite(value) ? value : 0;
      drop_spikes(line, mended);
      float* binned = &image(slot)[(rows.begin + row) * width];
      for (int64_t within = 0; within < bin_[0]; ++within)
        for (int64_t x = 0; x < width; ++x) binned[x] += mended[x * bin_[0] + within];
    }
  }
}

std::vector<float> ReducedScan::stripes() {
  constexpr int64_t parts = 4, reach = 3;  // A stripe is up to `reach` columns wide.
  const int64_t width = grid_.size[0], slots = grid_.size[2];
  std::vector<float> pattern(width * grid_.size[1]);
  if (slots < 2 * parts) return pattern;
  parallel_for(grid_.size[1], [&](int64_t row) {
    std::vector<float> mean(width);
    for (int64_t part = 0; part < parts; ++part) {
      const Range some{part * slots / parts, (part + 1) * slots / parts};
      std::ranges::fill(mean, 0);
      for (int64_t slot = some.begin; slot < some.end; ++slot)
        std::ranges::transform(mean, image(slot).subspan(row * width), mean.begin(), std::plus());
      for (int64_t x = reach; x + reach < width; ++x) {
        std::array<float, 2 * reach + 1> around{};
        std::copy_n(&mean[x - reach], around.size(), around.begin());
        std::ranges::nth_element(around, around.begin() + reach);
        const float excess = (mean[x] - around[reach]) / static_cast<float>(some.size());
        float& least = pattern[row * width + x];
        least = part == 0 ? excess : std::clamp(excess, std::min(least, 0.0F), std::max(least, 0.0F));
      }
    }
  });
  return pattern;
}

void ReducedScan::blur(std::span<float> image) const {
  constexpr int reach = 3;
  constexpr double variance = 1.45;  // Of the Gaussian, in pixels squared.
  const int64_t width = grid_.size[0], height = grid_.size[1];
  std::array<float, reach + 1> kernel{};
  for (int k = 0; k <= reach; ++k) kernel[k] = static_cast<float>(k == 0 ? 0.5 : std::exp(-k * k / (2 * variance)));
  const std::vector<float> sharp(image.begin(), image.end());
  std::vector<float> line(width + int64_t{2} * reach);
  float* const middle = &line[reach];
  for (int64_t row = 0; row < height; ++row) {
    std::ranges::fill(line, 0);
    for (int k = 0; k <= reach; ++k) {
      const int64_t above = std::max<int64_t>(row - k, 0) * width, below = std::min(row + k, height - 1) * width;
      for (int64_t x = 0; x < width; ++x) middle[x] += kernel[k] * (sharp[above + x] + sharp[below + x]);
    }
    std::fill_n(line.begin(), reach, middle[0]);
    std::fill_n(middle + width, reach, middle[width - 1]);
    for (int64_t x = 0; x < width; ++x) {
      float sum = 0;
      for (int k = 0; k <= reach; ++k) sum += kernel[k] * (middle[x - k] + middle[x + k]);
      image[row * width + x] = sum;
    }
  }
}

}  // namespace twinvox::ct
