#include "io/image/rounding.h"

#include <fmt/format.h>

#include <cmath>
#include <cstring>

#include "core/quantile.h"
#include "core/text.h"

namespace twinvox {
namespace {

template <typename Stored>
[[gnu::always_inline]] inline int64_t round_to(std::span<const float> values, const Rescale& rescale,
                                               std::byte* __restrict stored) {
  constexpr int lowest = std::numeric_limits<Stored>::min();
  constexpr float top = std::numeric_limits<Stored>::max() - lowest;
  const auto zero = static_cast<float>(rescale.intercept), scale = static_cast<float>(1 / rescale.slope);
  int clipped = 0;
  for (size_t at = 0; at < values.size(); ++at) {
    // From the type's lowest value and half a step on, so that truncating rounds.
    const float level = (values[at] - zero) * scale + (0.5F - lowest);
    const float above = level > 0 ? level : 0, within = above < top + 0.99F ? above : top + 0.99F;
    clipped += static_cast<int>(within != level);
    const auto value = static_cast<Stored>(static_cast<int>(within) + lowest);
    std::memcpy(stored + at * sizeof(value), &value, sizeof(value));
  }
  return clipped;
}

#ifdef __x86_64__
[[gnu::target_clones("avx2", "default")]]
#endif
int64_t round_to_type(std::span<const float> values, const Rescale& rescale, PixelType type, std::byte* stored) {
  if (type == PixelType::uint8) return round_to<uint8_t>(values, rescale, stored);
  return type == PixelType::int16 ? round_to<int16_t>(values, rescale, stored)
                                  : round_to<uint16_t>(values, rescale, stored);
}

/// Without the rarest at either end.
Interval usual_values(std::vector<float>& samples) {
  constexpr double rare_share = 1e-4;
  return {quantile_of(samples, rare_share), quantile_of(samples, 1 - rare_share)};
}

/// Outwards, to two digits of its length. So values that differ by rounding, as the backends' do, give one range.
Interval tidied(const Interval& range) {
  const double length = range.length() > 1e-5 * range.largest_size() ? range.length()
                        : range.largest_size() > 0                   ? range.largest_size()
                                                                     : 1;
  const int exponent = std::max(-30, static_cast<int>(std::floor(std::log10(length))) - 1);
  const double unit = std::pow(10.0, exponent), low = std::floor(range.low / unit);
  const auto times_unit = [&](double count) { return *parse_number(fmt::format("{:.0f}e{}", count, exponent)) + 0.0; };
  return {times_unit(low), times_unit(std::max(low + 1, std::ceil(range.high / unit)))};
}

}  // namespace

Interval ends_of(PixelType type) {
  return type == PixelType::int16 ? Interval{INT16_MIN, INT16_MAX} : Interval{0, std::exp2(8 * bytes_of(type)) - 1};
}

Rescale rescale_for(const Interval& range, PixelType type) {
  const double slope = range.length() / ends_of(type).length();
  return {slope, range.low - slope * ends_of(type).low};
}

int64_t round_values(std::span<const float> values, const Rescale& rescale, PixelType type, std::byte* stored) {
  return round_to_type(values, rescale, type, stored);
}

Interval robust_range(std::vector<float> samples, const Interval& extremes, PixelType type) {
  const Interval usual = usual_values(samples);
  if (usual.length() == 0) return tidied(extremes);
  // 16 bits can spare three or four for a grain of metal, and 8 bits none.
  const double reach = usual.length() * (bytes_of(type) == 1 ? 0.1 : 8);
  return tidied({std::max(extremes.low, usual.low - reach), std::min(extremes.high, usual.high + reach)});
}

Interval range_from_sample(std::vector<float> samples, PixelType type) {
  const auto [low, high] = std::ranges::minmax(samples);
  // What the samples miss is mostly thin and dense.
  const double spare = (double{high} - low) * (bytes_of(type) == 1 ? 0.1 : 1);
  return robust_range(std::move(samples), {low - spare / 4, high + spare}, type);
}

}  // namespace twinvox
