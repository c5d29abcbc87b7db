#include "ct/preprocess/corrections.h"

namespace twinvox::ct {

void subtract_scatter(const Scatter& scatter, std::span<float> counts) {
  double behind_object = 0;
  for (const float count : counts) behind_object += count <= scatter.air_count ? count : 0;
  const double amount = std::min(scatter.ratio * behind_object / static_cast<double>(counts.size()),
                                 std::ranges::min(counts) - scatter.least_count);
  for (float& count : counts) count = static_cast<float>(std::clamp(std::floor(count - amount), 0.0, 65535.0));
}

std::optional<double> estimate_open_beam(std::span<const float> counts) {
  constexpr int bin_width = 4, least_pixels = 21;
  std::vector<int64_t> histogram(65536 / bin_width);
  for (const float count : counts) ++histogram[static_cast<int>(count) / bin_width];
  int64_t top = std::ssize(histogram) - 1;
  while (top > 0 && histogram[top] < least_pixels) --top;
  if (top == 0) return std::nullopt;
  // The top bin counts too: without noise it is the open beam.
  const auto fullest = std::max_element(histogram.begin() + 3 * top / 4, histogram.begin() + top + 1);
  return static_cast<double>(bin_width * (fullest - histogram.begin()));
}

float conditional_median(std::span<float> window, double multiplier) {
  const auto middle = window.begin() + std::ssize(window) / 2;
  const float centre = *middle;
  double sum = 0, sum_of_squares = 0;
  for (const double value : window) sum += value, sum_of_squares += value * value;
  const auto count = static_cast<double>(window.size());
  const double deviation = std::sqrt(std::max(0.0, sum_of_squares / count - sum * sum / (count * count)));
  std::ranges::nth_element(window, middle);
  return std::abs(centre - *middle) > multiplier * deviation ? *middle : centre;
}

}  // namespace twinvox::ct
