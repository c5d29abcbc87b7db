#include "dwi/eddy/pairing.h"

#include <cmath>

namespace twinvox {
namespace {

/// Infinite unless the two can be a pair.
double mismatch(const Encoding& a, const Encoding& b, double shell_width) {
  if (a.axis != b.axis || a.readout * b.readout > 0 || a.is_weighted() != b.is_weighted()) return HUGE_VAL;
  if (!a.is_weighted()) return 0;
  const double angle = degrees(gradient_angle(a.gradient, b.gradient));
  if (angle > most_degrees_in_pair || std::abs(a.b - b.b) > shell_width) return HUGE_VAL;
  constexpr double b_per_degree = 20;  // So the usual width of a shell counts as much as the widest angle.
  return std::round(angle + std::abs(a.b - b.b) / b_per_degree);  // Jitter must not reorder repeats of one gradient.
}

}  // namespace

VolumePairing pair_volumes(const EddyProblem& problem) {
  VolumePairing pairing;
  std::vector<bool> is_taken(problem.volumes());
  for (int64_t n = 0; n < problem.volumes(); ++n) {
    if (is_taken[n]) continue;
    int64_t best = n;
    double least = HUGE_VAL;
    for (int64_t m = n + 1; m < problem.volumes(); ++m) {
      const double cost =
          is_taken[m] ? HUGE_VAL : mismatch(problem.scans[n], problem.scans[m], problem.settings.shell_width);
      if (cost >= least) continue;
      least = cost;
      best = m;
    }
    if (best == n) return {{}, n};
    is_taken[best] = true;
    pairing.pairs.push_back({n, best});
  }
  return pairing;
}

Vec3 gradient_of_pair(const EddyProblem& problem, std::span<const VolumeParameters> parameters,
                      const VolumePair& pair) {
  const Vec3 first = gradient_in_head(parameters[pair[0]], problem.scans[pair[0]]);
  if (!problem.scans[pair[0]].is_weighted()) return first;
  const Vec3 second = gradient_in_head(parameters[pair[1]], problem.scans[pair[1]]);
  return normalised(first + std::copysign(1, dot(first, second)) * second);
}

}  // namespace twinvox
