#include "dwi/checks/agreement.h"

#include <fmt/format.h>

#include <cmath>

#include "numerics/statistics.h"

namespace twinvox {

double bright_correlation(std::span<const float> first, std::span<const float> second) {
  const double first_mean = mean_value(first), second_mean = mean_value(second);
  double count = 0, a = 0, b = 0, aa = 0, ab = 0, bb = 0;
  for (size_t at = 0; at < first.size(); ++at) {
    const double x = first[at] / first_mean, y = second[at] / second_mean;
    if (!(x + y > 2) || x == 0 || y == 0) continue;
    count += 1, a += x, b += y, aa += x * x, ab += x * y, bb += y * y;
  }
  const double spread = (count * aa - a * a) * (count * bb - b * b);
  return spread > 0 ? (count * ab - a * b) / std::sqrt(spread) : 1;
}

double bright_deviation(std::span<const float> values, std::span<const float> image) {
  const double mean = mean_value(image);
  double count = 0, sum = 0, squares = 0;
  for (size_t at = 0; at < image.size(); ++at) {
    if (image[at] > mean) count += 1, sum += values[at], squares += double{values[at]} * values[at];
  }
  return count > 0 ? std::sqrt(std::fmax(squares / count - std::pow(sum / count, 2), 0)) : 0;
}

std::optional<std::string> warning_of(const Agreement& agreement, const std::string& pair) {
  // Volumes that correlate less than this differ visibly, and a right field removes most of the difference.
  constexpr double good_correlation = 0.9, most_kept_share = 0.4;
  const bool fell = agreement.fell();
  const bool kept_most =
      agreement.before < good_correlation && 1 - agreement.after > most_kept_share * (1 - agreement.before);
  if (!fell && !kept_most && agreement.after >= good_correlation) return std::nullopt;
  return fmt::format("{} {} after the correction: they correlate {:.2f}, and {:.2f} before", pair,
                     fell ? "agree worse" : "still differ", agreement.after, agreement.before);
}

}  // namespace twinvox
