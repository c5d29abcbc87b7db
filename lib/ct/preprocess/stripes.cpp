#include "ct/preprocess/stripes.h"

#include <cmath>

#include "core/quantile.h"
#include "core/range.h"
#include "simd/row_correction.h"

namespace twinvox::ct {
namespace {

/// For each x below `width`, the median of value(k, x) over the k of a window.
template <typename Value>
std::vector<float> medians_over(Range window, int64_t width, const Value& value) {
  const int64_t block = std::max<int64_t>(64, 4096 / window.size() / 16 * 16);  // It is sorted in the cache.
  std::vector<float> medians(width), rows(window.size() * block);
  for (const Range part : split({0, width}, block)) {
    for (int64_t k = window.begin; k < window.end; ++k) {
      float* row = &rows[(k - window.begin) * part.size()];
      for (int64_t x = part.begin; x < part.end; ++x) row[x - part.begin] = value(k, x);
    }
    cpu::sort_columns(window.size(), part.size(), rows.data());
    std::copy_n(&rows[window.size() / 2 * part.size()], part.size(), &medians[part.begin]);
  }
  return medians;
}

/// With `margin` more samples at each end.
std::vector<float> mirrored_line(std::span<const float> line, int64_t margin) {
  const int64_t last = std::ssize(line) - 1;
  std::vector<float> longer(line.size() + 2 * margin);
  for (int64_t x = -margin; x <= last + margin; ++x)
    longer[x + margin] = line[std::max<int64_t>(0, last - std::abs(last - std::abs(x)))];
  return longer;
}

/// The one nearer to zero, or zero if their signs differ.
float minmod(float one, float other) { return one * other <= 0 ? 0 : std::abs(one) < std::abs(other) ? one : other; }

}  // namespace

std::vector<float> running_median(std::span<const float> line, int64_t reach) {
  reach = std::min(reach, std::ssize(line) - 1);
  const std::vector<float> longer = mirrored_line(line, reach);
  return medians_over({0, 2 * reach + 1}, std::ssize(line), [&](int64_t k, int64_t x) { return longer[x + k]; });
}

std::vector<float> median_line(std::span<const std::vector<float>> lines) {
  return medians_over({0, std::ssize(lines)}, std::ssize(lines[0]), [&](int64_t k, int64_t x) { return lines[k][x]; });
}

std::vector<float> stripes_in(std::span<const float> line, int64_t widest) {
  const int64_t width = std::ssize(line), side = 2 * widest + 1;
  const std::vector<float> longer = mirrored_line(line, side + 1);
  const float* at = &longer[side + 1];
  const auto excess = [&](Range window, const float* slope) {
    std::vector<float> levels = medians_over(window, width, [&](int64_t k, int64_t x) {
      return at[x + k] - slope[x] * static_cast<float>(static_cast<int>(k));
    });
    std::ranges::transform(line, levels, levels.begin(), std::minus());
    return levels;
  };
  // The slope to the right of one pixel is that to the left of a later one.
  const std::vector<float> slopes =
      medians_over({-side, 0}, width + side + 2, [&](int64_t k, int64_t x) { return at[x + k] - at[x + k - 1]; });
  const float *left = slopes.data(), *right = left + side + 2;
  // A slope hides stripes from a median, so the slope that both sides share goes first. Beside an edge that is none.
  std::vector<float> shared_slope(width), sizes(width);
  std::transform(left, left + width, right, shared_slope.begin(), minmod);
  std::vector<float> stripes = excess({-widest, widest + 1}, shared_slope.data());
  // Where every pixel has a fault of its own, the sides disagree by about this much.
  std::ranges::transform(stripes, sizes.begin(), [](float stripe) { return std::abs(stripe); });
  const float usual = 3 * quantile_of(sizes, 0.75);
  // A median also clips the peak at a tube's wall. Unlike a stripe, that stands out further from one side than from the
  // other.
  const std::vector<float> from_left = excess({-side, 0}, left), from_right = excess({1, side + 1}, right);
  for (int64_t x = 0; x < width; ++x) {
    const float shared = minmod(from_left[x], from_right[x]);
    const float certain = 2 * std::abs(shared) - 3 * std::abs(from_left[x] - from_right[x]);
    const float most = usual + (stripes[x] * shared > 0 && certain > 0 ? certain : 0);
    stripes[x] = std::min(std::max(stripes[x], -most), most);
  }
  return stripes;
}

}  // namespace twinvox::ct
