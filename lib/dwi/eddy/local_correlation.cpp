#include "dwi/eddy/local_correlation.h"

#include <Eigen/Cholesky>
#include <Eigen/Core>

#include "dwi/acquisition/images.h"
#include "maths/field_mismatch.h"

namespace twinvox {
namespace {

using Vector6 = Eigen::Matrix<double, 6, 1>;
using Matrix6 = Eigen::Matrix<double, 6, 6>;
/// A block's centred products of: the fixed volume, the moving one, and its derivatives by the six parameters.
using Scatter = Eigen::Matrix<double, 8, 8>;

constexpr int head_parts = 12;          // Four quadrants at three heights.
constexpr int64_t most_points = 60000;  // Bounds the time at high resolution.
constexpr size_t fewest_in_block = 12;  // Fewer points correlate by chance.
/// The rim that the interior leaves out, and a block's side, are about 6 and 12 mm in a human head.
constexpr double rims_per_radius = 12, blocks_per_radius = 6, narrowest_block_voxels = 4, widest_block_voxels = 8;

std::vector<int64_t> voxels_of(const Level& level, Region region) {
  const CentredGrid& grid = level.grid();
  const std::span<const std::uint8_t> distance = level.view().mask_distance;
  std::vector<int64_t> voxels;
  if (region == Region::interior) {
    const std::vector<std::uint8_t> depth = distance_to(distance, grid.size);
    const double rim = std::round(level.radius() / rims_per_radius / grid.spacing.x);
    std::ranges::copy_if(level.mask_voxels(), std::back_inserter(voxels),
                         [&](int64_t voxel) { return depth[voxel] > rim; });
    if (4 * voxels.size() <= level.mask_voxels().size()) voxels = level.mask_voxels();
  } else {
    voxels = indices_where(grid.voxels(), [&](int64_t voxel) { return distance[voxel] <= 1; });
  }
  // Beyond the faces a spline is a guess.
  std::erase_if(voxels, [&](int64_t voxel) {
    return grid.excess(grid.index(grid.position(voxel_at(voxel, grid.size)))) > -0.5F;
  });
  return voxels;
}

/// The moving volume to first order in a step from a pose, which makes each block's correlation a simple formula.
class LinearisedMatch {
 public:
  /// `fixed` has a value for each position of the blocks.
  LinearisedMatch(std::span<const MatchedBlock> blocks, const CentredGrid& grid,
                  std::span<const std::vector<float>> fixed, std::span<const float> moving, const Pose& pose,
                  double lever)
      : blocks_(blocks), scatters_(blocks.size()) {
    const SplineBasis basis = cubic_interpolator().basis;
    parallel_for(std::ssize(blocks), [&](int64_t k) {
      const MatchedBlock& block = blocks[k];
      auto fixed_value = fixed[k].begin();
      Eigen::Matrix<double, 8, 1> row, sum = Eigen::Matrix<double, 8, 1>::Zero();
      Scatter products = Scatter::Zero();
      for (const Float3 point : block.positions) {
        const Vec3 position = widened(point);
        const auto [value, per_voxel] =
            sample_with_gradient(moving.data(), grid.size, basis, grid.confined(grid.index(narrowed(pose(position)))));
        const Vec3 gradient =
            transposed(pose.matrix) *
            widened({per_voxel.x / grid.spacing.x, per_voxel.y / grid.spacing.y, per_voxel.z / grid.spacing.z});
        const Vec3 by_angle = (1 / lever) * cross(position, gradient);
        row << *fixed_value++, value, gradient.x, gradient.y, gradient.z, by_angle.x, by_angle.y, by_angle.z;
        sum += row;
        products.noalias() += row * row.transpose();
      }
      scatters_[k] = products - sum * sum.transpose() / block.positions.size();
    });
  }

  /// Gauss-Newton steps from `at` on Σ log(1 - ρ²), in the parameters where `free` is 1, without one part's blocks.
  Vector6 best_step(Vector6 at, const Vector6& free, int left_out = -1) const {
    constexpr int steps = 12;
    // No block is trusted beyond this share of unexplained variance, or a few sharp edges would decide.
    constexpr double least_unexplained = 0.01;
    constexpr double flat = 1e-7;         // A sum of squared logarithms that is only rounding.
    constexpr double ridge_share = 1e-4;  // Of the trace. It holds the parameters that are not free.
    for (int step = 0; step < steps; ++step) {
      Eigen::Matrix<double, 8, 1> moved;
      moved << 0, 1, at;
      Matrix6 hessian = Matrix6::Zero();
      Vector6 rhs = Vector6::Zero();
      for (size_t k = 0; k < blocks_.size(); ++k) {
        const Scatter& scatter = scatters_[k];
        const Eigen::Matrix<double, 8, 1> with_moved = scatter * moved;
        const double spread = moved.dot(with_moved);
        if (blocks_[k].part == left_out || !(spread > flat && scatter(0, 0) > flat)) continue;
        const double gain = with_moved[0] / spread;
        const double weight =
            blocks_[k].positions.size() / ((1 + least_unexplained) * scatter(0, 0) - gain * with_moved[0]);
        const Vector6 shared = with_moved.tail<6>();
        rhs += weight * gain * (scatter.col(0).tail<6>() - gain * shared);
        hessian += weight * gain * gain * (scatter.bottomRightCorner<6, 6>() - shared * shared.transpose() / spread);
      }
      hessian = free.asDiagonal() * hessian * free.asDiagonal();
      hessian.diagonal().array() += ridge_share * hessian.trace() + 1e-30;
      at += hessian.llt().solve(free.cwiseProduct(rhs));
    }
    return at;
  }

  /// By the jackknife over the parts of the head.
  Vector6 variance_of(const Vector6& best) const {
    std::array<Vector6, head_parts> without;
    parallel_for(head_parts,
                 [&](int64_t part) { without[part] = best_step(best, Vector6::Ones(), static_cast<int>(part)); });
    Vector6 squares = Vector6::Zero();
    for (const Vector6& step : without) squares += (step - best).cwiseAbs2();
    return squares;
  }

 private:
  std::span<const MatchedBlock> blocks_;
  std::vector<Scatter> scatters_;
};

}  // namespace

std::vector<float> for_matching(const Level& level, std::span<const float> volume) {
  const CentredGrid& grid = level.grid();
  constexpr double sigma_voxels = 0.5;
  std::vector<float> smooth = shrunk(volume, grid, grid, sigma_voxels);
  double mean = 1e-30;
  for (const int64_t voxel : level.mask_voxels()) mean += std::abs(smooth[voxel]) / level.mask_voxels().size();
  // The floor keeps the logarithm from magnifying the noise where there is no signal.
  constexpr float floor_share = 0.1F;
  each_voxel(grid, [&](Int3 /*voxel*/, int64_t at) {
    smooth[at] = std::log(std::max(smooth[at], 0.0F) / static_cast<float>(mean) + floor_share);
  });
  return spline_coefficients(smooth, grid.size);
}

std::vector<MatchedBlock> blocks_of(const Level& level, Region region) {
  const CentredGrid& grid = level.grid();
  Int3 side, counts;
  for (int axis = 0; axis < 3; ++axis) {
    side = side.with(axis, static_cast<int>(std::clamp(std::round(level.radius() / blocks_per_radius / grid.step(axis)),
                                                       narrowest_block_voxels, widest_block_voxels)));
    counts = counts.with(axis, static_cast<int>(divide_up(grid.size[axis], side[axis])));
  }
  const std::vector<int64_t> voxels = voxels_of(level, region);
  std::vector<MatchedBlock> all(counts.product()), blocks;
  Vec3 centre;
  for (const int64_t offset : voxels) {
    const Int3 at = voxel_at(offset, grid.size);
    all[offset_of({at.x / side.x, at.y / side.y, at.z / side.z}, counts)].positions.push_back(grid.position(at));
    centre = centre + (1.0 / voxels.size()) * widened(grid.position(at));
  }
  std::erase_if(all, [](const MatchedBlock& block) { return block.positions.size() < fewest_in_block; });
  const int64_t total = std::max(std::ssize(voxels), most_points);
  for (int64_t k = 0; k < std::ssize(all); ++k) {
    if ((k + 1) * most_points / total > k * most_points / total) blocks.push_back(std::move(all[k]));
  }

  for (MatchedBlock& block : blocks) {
    const Vec3 away = (1 / level.radius()) * (widened(block.positions[block.positions.size() / 2]) - centre);
    const auto height = static_cast<int>(std::clamp(1.5 + 2 * away.z, 0.0, 2.0));
    block.part = 4 * height + (away.x > 0 ? 1 : 0) + (away.y > 0 ? 2 : 0);
  }
  return blocks;
}

Match match_blocks(const Level& level, std::span<const MatchedBlock> blocks, std::span<const float> fixed,
                   std::span<const float> moving, int axis) {
  const CentredGrid& grid = level.grid();
  constexpr int most_rounds = 8;  // Each moves by at most a voxel.
  constexpr double tolerance_voxels = 0.01;
  const double lever = level.radius() / radius_per_lever, longest_step = grid.step(axis);
  const Vector6 units{1, 1, 1, 1 / lever, 1 / lever, 1 / lever};
  const SplineBasis basis = cubic_interpolator().basis;
  std::vector<std::vector<float>> values(blocks.size());
  parallel_for(std::ssize(blocks), [&](int64_t k) {
    values[k] = transformed<float>(blocks[k].positions, [&](Float3 position) {
      return sample_spline(fixed.data(), grid.size, basis, grid.index(position));
    });
  });
  Match found;
  Pose pose;
  for (int round = 0; round < most_rounds; ++round) {
    const LinearisedMatch linear(blocks, grid, values, moving, pose, lever);
    if (round == 0) found.shift = linear.best_step(Vector6::Zero(), Vector6::Unit(axis))[axis];
    const Vector6 best = linear.best_step(Vector6::Zero(), Vector6::Ones());
    RigidParameters step;
    Eigen::Map<Vector6>(step.data()) = best.cwiseProduct(units) * (longest_step / std::max(best.norm(), longest_step));
    pose = pose * pose_from_step(step);
    if (best.norm() > tolerance_voxels * longest_step && round + 1 < most_rounds) continue;
    Eigen::Map<Vector6>(found.variance.data()) = linear.variance_of(best).cwiseProduct(units.cwiseAbs2());
    break;
  }
  found.step = to_step(pose);
  // Too few blocks say nothing, however well they agree.
  if (blocks.size() < head_parts) found.variance.fill(level.radius() * level.radius());
  return found;
}

}  // namespace twinvox
