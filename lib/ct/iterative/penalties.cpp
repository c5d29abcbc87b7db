#include "ct/iterative/penalties.h"

#include <fmt/core.h>

#include "core/parallel.h"

namespace twinvox::ct {
namespace {

constexpr double ball_radius = 2, ball_surface = 4 * pi * ball_radius * ball_radius,
                 ball_voxels = ball_surface * ball_radius / 3;

/// `loss` is the share of the ball's contrast that the weight takes, if it is small.
std::optional<std::string> warning_of(const char* option, double weight, double loss, double attenuation) {
  constexpr double too_much = 0.25, gentle = 0.05;
  if (!(loss > too_much && attenuation > 0)) return std::nullopt;
  return fmt::format(
      "{0} {1:g} outweighs the data of this scan, whose attenuation is about {2:.2g}, and will wipe out fine "
      "structure; try {0} {3:.2g}",
      option, weight, attenuation, weight * gentle / loss);
}

}  // namespace

// Projected gradient steps on the dual: a flow from each voxel to its next neighbours, no longer than the weight.
void reduce_variation(const Size3& size, double weight, bool positive, std::span<float> volume, int steps) {
  const Size3 stride{1, size[0], size[0] * size[1]};
  const std::vector<float> given(volume.begin(), volume.end());
  std::vector<std::array<float, 3>> flows(volume.size());
  const auto each_voxel = [&](const auto& visit) {
    parallel_for(size[2], [&](int64_t z) {
      for (int64_t y = 0; y < size[1]; ++y)
        for (int64_t x = 0; x < size[0]; ++x) visit(Size3{x, y, z}, z * stride[2] + y * stride[1] + x);
    });
  };
  for (int step = 0; step < steps; ++step) {
    each_voxel([&](const Size3& index, int64_t at) {
      constexpr float longest_stable_step = 1.0F / 6;
      float square = 0;
      for (int axis = 0; axis < 3; ++axis) {
        if (index[axis] + 1 < size[axis])
          flows[at][axis] += longest_stable_step * (volume[at] - volume[at + stride[axis]]);
        square += flows[at][axis] * flows[at][axis];
      }
      const auto scale = static_cast<float>(weight / std::max<double>(std::sqrt(square), weight));
      for (float& flow : flows[at]) flow *= scale;
    });
    each_voxel([&](const Size3& index, int64_t at) {
      float value = given[at];
      for (int axis = 0; axis < 3; ++axis)
        value += (index[axis] > 0 ? flows[at - stride[axis]][axis] : 0) - flows[at][axis];
      volume[at] = positive ? std::max(value, 0.0F) : value;
    });
  }
}

std::optional<std::string> warning_of_penalties(const Penalties& penalties, const Geometry& geometry,
                                                const Grid& detector, const Grid& volume, double attenuation) {
  const double voxel = std::cbrt(std::abs(determinant(volume.steps())));
  const double pixel_area = detector.spacing.x * detector.spacing.y / std::pow(geometry.magnification(), 2);
  // The sum of the squares of its chords.
  const double data = static_cast<double>(detector.size[2]) * 2 * pi * std::pow(ball_radius * voxel, 4) / pixel_area;
  const double slope = std::hypot(attenuation, penalties.smoothing);
  if (auto warning =
          warning_of("--tv", penalties.variation, penalties.variation * ball_surface / slope / data, attenuation))
    return warning;
  if (auto warning = warning_of("--gamma", penalties.laplacian,
                                penalties.laplacian * ball_surface / (voxel * voxel) / data, attenuation))
    return warning;
  if (auto warning = warning_of("--tikhonov", penalties.tikhonov, penalties.tikhonov * ball_voxels / data, attenuation))
    return warning;
  if (penalties.variation == 0 || penalties.smoothing < 2 * attenuation || attenuation <= 0) return std::nullopt;
  return fmt::format(
      "--tv-smoothing {:g} is far above this scan's attenuation of about {:.2g}, so --tv blurs edges too; try {:.2g}",
      penalties.smoothing, attenuation, attenuation / 100);
}

std::optional<std::string> warning_of_denoising(double weight, double attenuation) {
  return warning_of("--tv", weight, weight * ball_surface / ball_voxels / attenuation, attenuation);
}

}  // namespace twinvox::ct
