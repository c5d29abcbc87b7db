#include "dwi/mutual_information.h"

#include <Eigen/Cholesky>
#include <Eigen/Core>

#include "core/parallel.h"
#include "dwi/images.h"
#include "dwi/statistics.h"

namespace twinvox {
namespace {

using Vector6 = Eigen::Matrix<double, 6, 1>;
using Matrix6 = Eigen::Matrix<double, 6, 6>;

constexpr int bins = 48, parts = 32;
constexpr int64_t most_points = 50000;
constexpr int most_steps = 10;

/// A sample of the two volumes. Values are in bins.
struct Point {
  Float3 position, gradient;
  float fixed = 0, moving = 0;
  int part = 0;
};

/// The mask without its rim. Fluid lies on top of the brain but not under it, and only unweighted images show it, so
/// matching the outlines would shift them by half a millimetre.
std::vector<int64_t> interior_of(const Level& level) {
  const Lattice& lattice = level.lattice();
  std::vector<std::uint8_t> outside(lattice.voxels(), 1);
  for (const int64_t voxel : level.mask_voxels()) outside[voxel] = 0;
  const std::vector<std::uint8_t> depth = distance_to(outside, lattice.size);
  const double rim = std::round(level.radius() / 16 / lattice.spacing.x);
  std::vector<int64_t> voxels = level.mask_voxels();
  std::erase_if(voxels, [&](int64_t voxel) { return depth[voxel] <= rim; });
  return 4 * voxels.size() > level.mask_voxels().size() ? voxels : level.mask_voxels();
}

/// Random points of the interior, off the grid, in parts of the head: eight sectors at four heights.
std::vector<Point> scatter_points(const Level& level, std::span<const float> fixed) {
  const Lattice& lattice = level.lattice();
  Vec3 centre;
  for (const int64_t voxel : level.mask_voxels()) {
    centre = centre + (1.0 / level.mask_voxels().size()) * widened(lattice.position(voxel_at(voxel, lattice.size)));
  }
  const std::vector<int64_t> voxels = interior_of(level);
  const double share = static_cast<double>(most_points) / voxels.size();
  Random random(1);
  std::vector<Point> points;
  for (const int64_t voxel : voxels) {
    if (random.uniform() > share) continue;
    const Voxel at = voxel_at(voxel, lattice.size);
    const Vec3 jitter{random.uniform() - 0.5, random.uniform() - 0.5, random.uniform() - 0.5};
    const Vec3 spacing = widened(lattice.spacing);
    const Vec3 position =
        widened(lattice.position(at)) + Vec3{jitter.x * spacing.x, jitter.y * spacing.y, jitter.z * spacing.z};
    const Float3 index = lattice.index(narrowed(position));
    if (lattice.excess(index) > -1) continue;
    const Vec3 away = (1 / level.radius()) * (position - centre);
    const int sector = (away.x > 0 ? 1 : 0) + (away.y > 0 ? 2 : 0) + (std::abs(away.x) > std::abs(away.y) ? 4 : 0);
    const auto height = static_cast<int>(std::clamp(2 + 2.5 * away.z, 0.0, 3.0));
    points.push_back({.position = narrowed(position),
                      .fixed = sample_linear(fixed.data(), lattice.size, index),
                      .part = 8 * height + sector});
  }
  return points;
}

/// The logarithm of the chance of a fixed value given a moving one, whose sum over the points is to be maximised.
class LogChance {
 public:
  explicit LogChance(const std::vector<Point>& points) {
    const Lattice plane{{bins, bins, 1}};
    std::vector<float> counts(plane.voxels(), 0.1F);
    for (const Point& point : points) {
      const auto f = static_cast<int>(point.fixed), m = static_cast<int>(point.moving);
      for (const int df : {0, 1}) {
        for (const int dm : {0, 1}) {
          counts[(f + df) * bins + m + dm] +=
              (1 - std::abs(point.fixed - (f + df))) * (1 - std::abs(point.moving - (m + dm)));
        }
      }
    }
    counts = shrunk(counts, plane, plane, 0.7);
    for (int m = 0; m < bins; ++m) {
      float column = 0;
      for (int f = 0; f < bins; ++f) column += counts[f * bins + m];
      for (int f = 0; f < bins; ++f) counts[f * bins + m] = std::log(counts[f * bins + m] / column);
    }
    for (int f = 0; f < bins; ++f) {
      for (int m = 0; m < bins; ++m) {
        slopes_.push_back(0.5F *
                          (counts[f * bins + std::min(m + 1, bins - 1)] - counts[f * bins + std::max(m - 1, 0)]));
      }
    }
  }

  float slope(const Point& point) const {
    return sample_linear(slopes_.data(), {bins, bins, 1}, {point.moving, point.fixed, 0});
  }

 private:
  std::vector<float> slopes_;
};

struct Slopes {
  std::array<Vector6, parts> of_part;
  Vector6 total = Vector6::Zero();
  Matrix6 information = Matrix6::Zero();
};

Slopes slopes_at(const Pose& pose, const Lattice& lattice, std::span<const float> moving, std::vector<Point>& points,
                 const Vector6& units) {
  const std::vector<Range> runs = split({0, std::ssize(points)}, 2048);
  parallel_for(std::ssize(runs), [&](int64_t run) {
    for (Point& point : std::span(points).subspan(runs[run].begin, runs[run].size())) {
      const Float3 index = lattice.index(narrowed(pose(widened(point.position))));
      const auto sample = [&](int plane) {
        return sample_linear(&moving[plane * lattice.voxels()], lattice.size, index);
      };
      point.moving = sample(0);
      point.gradient = {sample(1), sample(2), sample(3)};
    }
  });
  const LogChance chance(points);
  Slopes slopes;
  slopes.of_part.fill(Vector6::Zero());
  for (const Point& point : points) {
    const Float3 turn = cross(point.position, point.gradient);
    const Vector6 slope =
        chance.slope(point) *
        Vector6{point.gradient.x, point.gradient.y, point.gradient.z, turn.x, turn.y, turn.z}.cwiseProduct(units);
    slopes.of_part[point.part] += slope;
    slopes.total += slope;
    slopes.information.noalias() += slope * slope.transpose();
  }
  return slopes;
}

}  // namespace

std::vector<float> in_bins(const Level& level, std::span<const float> volume) {
  const Lattice& lattice = level.lattice();
  std::vector<float> smooth = shrunk(volume, lattice, lattice, 0.45);
  std::vector<float> signal(smooth.size()), share(smooth.size());
  for (const int64_t voxel : level.mask_voxels()) {
    signal[voxel] = smooth[voxel];
    share[voxel] = 1;
  }
  const double sigma = level.radius() / 12 / lattice.spacing.x;
  parallel_for(2, [&](int64_t task) {
    std::vector<float>& sums = task == 0 ? signal : share;
    sums = shrunk(sums, lattice, lattice, sigma);
  });
  for (size_t voxel = 0; voxel < smooth.size(); ++voxel) {
    const float ratio = signal[voxel] > 0 ? std::max(smooth[voxel], 0.0F) * share[voxel] / signal[voxel] : 0;
    // From a third of the surroundings to three times them, more or less.
    smooth[voxel] = clamped((2 * ratio / (1 + ratio) - 0.5F) * bins, 0.0F, bins - 1.001F);
  }
  return smooth;
}

Match match_by_mutual_information(const Level& level, std::span<const float> fixed, std::span<const float> moving,
                                  std::optional<int> only_axis) {
  const Lattice& lattice = level.lattice();
  std::vector<Point> points = scatter_points(level, fixed);
  const double turn = 1.5 / level.radius(), longest_step = level.radius() / 30;
  const Vector6 units = only_axis ? Vector6::Unit(*only_axis).eval() : Vector6{1, 1, 1, turn, turn, turn};

  // BFGS for a fixed number of steps, which keeps the answer a smooth function of the images.
  Vector6 at = Vector6::Zero();
  Match match;
  Slopes slopes = slopes_at({}, lattice, moving, points, units);
  Matrix6 curvature = slopes.information + (1e-6 * slopes.information.trace() + 1e-9) * Matrix6::Identity();
  for (int iteration = 0; iteration < (only_axis ? most_steps / 2 : most_steps); ++iteration) {
    Vector6 step = curvature.llt().solve(slopes.total);
    step *= longest_step / std::max(step.norm(), longest_step);
    at += step;
    Eigen::Map<Vector6>(match.step.data()) = at.cwiseProduct(units);
    const Vector6 before = slopes.total, expected = curvature * step;
    slopes = slopes_at(pose_from_step(match.step), lattice, moving, points, units);
    if (step.norm() < 1e-3 * longest_step) break;
    // Powell's damping keeps the curvature positive.
    Vector6 change = before - slopes.total;
    const double along = step.dot(expected), found = step.dot(change);
    if (found < 0.3 * along) change += (0.3 * along - found) / (along - found) * (expected - change);
    curvature += change * change.transpose() / step.dot(change) - expected * expected.transpose() / along;
  }
  for (const Vector6& part : slopes.of_part) {
    Eigen::Map<Vector6>(match.variance.data()) += curvature.llt().solve(part).cwiseProduct(units).cwiseAbs2();
  }
  return match;
}

}  // namespace twinvox
