#include "dwi/acquisition/acquisition.h"

#include <algorithm>
#include <numeric>

namespace twinvox {
namespace {

void join(Shell& shell, const Shell& other) {
  const double total = shell.b * std::ssize(shell.volumes) + other.b * std::ssize(other.volumes);
  shell.volumes.insert(shell.volumes.end(), other.volumes.begin(), other.volumes.end());
  std::ranges::sort(shell.volumes);
  shell.b = total / std::ssize(shell.volumes);
}

}  // namespace

std::vector<Shell> find_shells(const std::vector<Encoding>& scans, double width) {
  std::vector<int64_t> order(scans.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int64_t n) { return std::pair(scans[n].b, n); });
  std::vector<Shell> shells;
  const Encoding* lowest = nullptr;
  for (const int64_t n : order) {
    const Encoding& scan = scans[n];
    if (lowest == nullptr || (scan.is_weighted() && (!lowest->is_weighted() || scan.b > lowest->b + width))) {
      shells.emplace_back();
      lowest = &scan;
    }
    join(shells.back(), {scan.b, {n}});
  }
  return shells;
}

std::vector<Shell> merge_small_shells(std::vector<Shell> shells) {
  // A shell of a few volumes keeps to itself if its contrast is unlike any other's.
  constexpr size_t fewest_volumes = 3, ample_volumes = 12;
  constexpr double alike_ratio = 1.6;
  while (true) {
    size_t best = 0;
    double best_ratio = HUGE_VAL;
    for (size_t upper = 1; upper < shells.size(); ++upper) {
      const Shell &low = shells[upper - 1], &high = shells[upper];
      if (!low.is_weighted()) continue;
      const size_t smaller = std::min(low.volumes.size(), high.volumes.size());
      const double ratio = high.b / low.b;
      if ((smaller < fewest_volumes || (smaller < ample_volumes && ratio < alike_ratio)) && ratio < best_ratio) {
        best = upper;
        best_ratio = ratio;
      }
    }
    if (best == 0) return shells;
    join(shells[best - 1], shells[best]);
    shells.erase(shells.begin() + static_cast<int64_t>(best));
  }
}

std::vector<int> shell_numbers(const std::vector<Shell>& shells) {
  std::vector<int> numbers;
  for (size_t shell = 0; shell < shells.size(); ++shell) {
    for (const int64_t n : shells[shell].volumes) {
      numbers.resize(std::max<size_t>(numbers.size(), n + 1));
      numbers[n] = static_cast<int>(shell);
    }
  }
  return numbers;
}

VectorLengths meaning_of_lengths(std::span<const Encoding> scans, std::span<const Vec3> vectors) {
  // Two decimals put a length off by less than 1%.
  constexpr double rounding_ratio = 1.03, same_b_ratio = 1.02, zero_length = 1e-6;
  std::vector<std::pair<double, double>> entries;
  for (size_t n = 0; n < scans.size(); ++n) {
    const double length = norm(vectors[n]);
    if (scans[n].is_weighted() && std::isfinite(length) && length > zero_length)
      entries.emplace_back(scans[n].b, length);
  }
  double longest = 0;
  bool differ = false;
  for (const auto& [b, length] : entries) {
    longest = std::max(longest, length);
    for (const auto& [other_b, other_length] : entries)
      differ |= b < same_b_ratio * other_b && other_b < same_b_ratio * b && length > rounding_ratio * other_length;
  }
  if (!differ)
    return longest > 0 && longest < 1 / rounding_ratio ? VectorLengths::short_of_unit : VectorLengths::nothing;
  return longest < rounding_ratio && longest > 1 / rounding_ratio ? VectorLengths::shells : VectorLengths::unclear;
}

}  // namespace twinvox
