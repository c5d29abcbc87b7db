#include "ct/calibrate/axis_search.h"

#include "core/parallel.h"
#include "ct/calibrate/level_views.h"
#include "ct/calibrate/opposite_rays.h"
#include "ct/geometry/orbit.h"

namespace twinvox::ct {
namespace {

constexpr int64_t search_rows = 16, search_slots = 64, search_distances = 96;  // These bound the time.

/// Slopes across the axis, which are zero at the rim.
struct SlopeViews {
  explicit SlopeViews(const LevelViews& views)
      : size(views.size()), half_base(std::clamp<int64_t>(size[0] / 128, 1, 4)), values(size[0] * size[1] * size[2]) {
    parallel_for(size[2], [&](int64_t slot) {
      for (int64_t row = 0; row < size[1]; ++row) {
        const float* level = views.line(slot, row);
        float* slopes = &values[(slot * size[1] + row) * size[0]];
        for (int64_t x = rim(); x < size[0] - rim(); ++x) slopes[x] = level[x + half_base] - level[x - half_base];
      }
    });
  }

  int64_t rim() const { return half_base + 1; }
  const float* line(int64_t slot, int64_t row) const { return &values[(slot * size[1] + row) * size[0]]; }

  void subtract_mean() {
    std::vector<float> mean(size[0] * size[1]);
    for (auto view = values.begin(); view != values.end(); view += std::ssize(mean))
      std::transform(mean.begin(), mean.end(), view, mean.begin(), std::plus());
    for (float& sum : mean) sum /= static_cast<float>(size[2]);
    for (auto view = values.begin(); view != values.end(); view += std::ssize(mean))
      std::transform(view, view + std::ssize(mean), mean.begin(), view, std::minus());
  }

  Size3 size;
  int64_t half_base;
  std::vector<float> values;
};

/// The correlation of opposite rays for the axis at each column, less what chance may give. A ray's other end depends
/// only on its distance from the axis, so one pass along two rows serves all columns.
std::vector<double> correlations_of(const SlopeViews& slopes, const LevelViews& views, const SlotAngles& angles) {
  const int64_t width = slopes.size[0];
  struct Sums {
    std::vector<float> products, energies, counts;
  };
  const std::vector<int64_t> slots = spread_over(slopes.size[2], search_slots);
  const std::vector<float> zeros(width);
  std::vector<Sums> of_slots(slots.size(), {zeros, zeros, zeros});
  parallel_for(std::ssize(slots), [&](int64_t index) {
    const int64_t slot = slots[index], stride = divide_up(width, 2 * search_distances);
    const RtkView& view = views.geometry().views[slot].rtk();
    float* __restrict products = of_slots[index].products.data();
    float* __restrict energies = of_slots[index].energies.data();
    // Every other slot takes the rays on the other side.
    for (int64_t distance = 1 + index / 2 % stride; 2 * (distance + slopes.rim()) < width; distance += stride) {
      const int64_t shift = index % 2 == 0 ? distance : -distance, first = distance + slopes.rim();
      const auto other =
          angles.other_end(slot, view.parallel() ? 0 : view.fan_angle(static_cast<double>(shift) * views.pitch()));
      if (!other) continue;
      for (int64_t row = 0; row < slopes.size[1]; ++row) {
        const float *own = slopes.line(slot, row), *before = slopes.line(other->before, row),
                    *after = slopes.line(other->after, row);
        for (int64_t axis = first; axis < width - first; ++axis) {
          const float mirrored = before[axis - shift] + other->fraction * (after[axis - shift] - before[axis - shift]);
          products[axis] -= 2 * own[axis + shift] * mirrored;
          energies[axis] += own[axis + shift] * own[axis + shift] + mirrored * mirrored;
        }
      }
      for (int64_t axis = first; axis < width - first; ++axis) ++of_slots[index].counts[axis];
    }
  });
  std::vector<double> correlations(width, -1);
  for (int64_t axis = 0; axis < width; ++axis) {
    double product = 0, energy = 0, count = 0;
    for (const Sums& sums : of_slots)
      product += sums.products[axis], energy += sums.energies[axis], count += sums.counts[axis];
    if (energy > 0) correlations[axis] = product / energy - 1 / std::sqrt(count);
  }
  return correlations;
}

}  // namespace

std::vector<Misalignment> likely_offsets(const Geometry& rough, const ReducedScan& scan) {
  const LevelViews views(rough, scan, search_rows);
  const SlotAngles angles(views.geometry(), scan.widest_gap());
  SlopeViews slopes(views);
  const auto best_of = [](const std::vector<double>& scores) {
    return static_cast<double>(std::ranges::max_element(scores) - scores.begin());
  };
  // In a narrow strip, any peak that all views share would pass for the axis.
  std::vector<double> near_guess = correlations_of(slopes, views, angles);
  const double guess = views.axis_under({}).column, width = static_cast<double>(views.size()[0]);
  for (size_t index = 0; index < near_guess.size(); ++index) {
    const auto column = static_cast<double>(index);
    if (std::min(std::abs(column - guess), std::abs(column - width / 2)) > width / 4) near_guess[index] = -HUGE_VAL;
  }
  std::vector<Misalignment> likely{views.change_for({best_of(near_guess)})};
  if (Orbit(rough.source_angles()).has_gap()) return likely;

  // What changes from view to view has no such peaks.
  slopes.subtract_mean();
  const std::vector<double> anywhere = correlations_of(slopes, views, angles);
  constexpr double least_correlation = 0.1, same_columns = 2;
  if (std::ranges::max(anywhere) > least_correlation &&
      std::abs(best_of(anywhere) - best_of(near_guess)) > same_columns)
    likely.push_back(views.change_for({best_of(anywhere)}));
  return likely;
}

}  // namespace twinvox::ct
