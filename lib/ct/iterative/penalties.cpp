#include "ct/iterative/penalties.h"

#include <fmt/format.h>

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

void reduce_variation(Loops& loops, const Size3& size, double weight, bool positive, float* volume, float* scratch,
                      int steps) {
  const int64_t voxels = size[0] * size[1] * size[2];
  float *given = scratch, *x = given + voxels, *y = x + voxels, *z = y + voxels;
  loops.for_each(voxels, Copy{volume, given});
  loops.for_each(3 * voxels, Fill{0, x});
  for (int step = 0; step < steps; ++step) {
    for_each_voxel(loops, size, StepFlows{{}, static_cast<float>(weight), volume, {x, y, z}});
    for_each_voxel(loops, size, ApplyFlows{{}, positive ? 0 : -FLT_MAX, given, {x, y, z}, volume});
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
