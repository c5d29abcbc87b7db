#include "registration/deformable/local_correlation.h"

namespace twinvox::registration {
namespace {

/// Windows overlap so far that one at every other voxel is enough.
constexpr int window_stride = 2;
constexpr float voxels_per_window = window_stride * window_stride * window_stride;

std::array<BandedMap, 3> window_maps(Int3 size) {
  constexpr double sigma_voxels = 1.4;
  return gaussian_maps(size, window_stride, sigma_voxels);
}

}  // namespace

LocalCorrelation::LocalCorrelation(LevelPair& pair)
    : pair_(pair),
      to_windows_(pair.loops, window_maps(pair.shifts.fixed_size)),
      to_voxels_(pair.loops, transposed(window_maps(pair.shifts.fixed_size))),
      windows_(to_windows_.outputs().product()),
      warped_(pair.loops, pair.voxels()),
      terms_(pair.loops, 3 * pair.voxels()),
      scratch_(pair.loops, 3 * to_windows_.scratch_floats()),
      fixed_sums_(pair.loops, 3 * windows_),
      sums_(pair.loops, 3 * windows_),
      costs_(pair.loops, windows_) {
  Loops& loops = pair.loops;
  const int64_t voxels = pair.voxels();
  const auto floor_of = [&](const float* weighted, const float* squares) {
    constexpr double variance_share = 3e-4;  // Of that in all that counts.
    constexpr double least_floor = 2e-6;     // Well above the rounding of a variance of values up to 1.
    const double mean = loops.sum(voxels, Magnitude{weighted}) / pair.total_weight;
    const double variance = loops.sum(voxels, Magnitude{squares}) / pair.total_weight - mean * mean;
    return static_cast<float>(std::max(least_floor, variance_share * variance));
  };
  float *const first = terms_.data(), *const second = first + voxels, *const third = second + voxels;
  loops.for_each(voxels, Copy{pair.weights.data(), first});
  loops.for_each(voxels, Multiply{first, pair.fixed.data(), second});
  loops.for_each(voxels, Multiply{second, pair.fixed.data(), third});
  to_windows_.apply(first, 3, scratch_.data(), fixed_sums_.data());
  fixed_floor_ = floor_of(second, third);
  warp();
  moving_floor_ = floor_of(first, second);
}

void LocalCorrelation::warp() {
  pair_.loops.for_each(pair_.shifts.fixed_size, WarpMoving{pair_.shifts, pair_.fixed.data(), pair_.moving.data(),
                                                           pair_.weights.data(), warped_.data(), terms_.data()});
}

double LocalCorrelation::correlate(float sign) {
  warp();
  to_windows_.apply(terms_.data(), 3, scratch_.data(), sums_.data());
  pair_.loops.for_each(windows_, CorrelateWindow{windows_, fixed_sums_.data(), fixed_floor_, moving_floor_, sign,
                                                 sums_.data(), costs_.data()});
  return pair_.loops.sum(windows_, Magnitude{costs_.data()});
}

double LocalCorrelation::evaluate() {
  const double cost = correlate(1);
  to_voxels_.apply(sums_.data(), 3, scratch_.data(), terms_.data());
  pair_.loops.for_each(pair_.shifts.fixed_size, CorrelationGradient{pair_.shifts, pair_.fixed.data(), warped_.data(),
                                                                    terms_.data(), voxels_per_window});
  return voxels_per_window * cost;
}

double LocalCorrelation::mean_square(bool is_negative) {
  correlate(is_negative ? -1 : 1);
  std::vector<float> sums(3 * windows_), costs(windows_);
  fixed_sums_.download(sums);
  costs_.download(costs);
  double total = 0, total_weight = 0;
  for (int64_t at = 0; at < windows_; ++at) {
    const float weight = sums[at], share = 1 / (weight + 1e-12F), mean = share * sums[at + windows_];
    const float spread = std::sqrt(std::max(0.0F, share * sums[at + 2 * windows_] - mean * mean));
    total += spread * (weight - costs[at]);
    total_weight += spread * weight;
  }
  return total_weight > 0 ? total / total_weight : 0;
}

}  // namespace twinvox::registration
