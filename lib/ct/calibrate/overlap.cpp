#include "ct/calibrate/overlap.h"

#include <Eigen/Eigenvalues>
#include <optional>

#include "core/parallel.h"

namespace twinvox::ct {
namespace {

using Eigen::Matrix2d;
using Eigen::Vector2d;

constexpr int least_patch_slopes = 8, least_slopes = 24;  // Fewer give no useful variance, or correlation.
constexpr int scan_parts = 16;                            // Their scatter checks the error that the noise predicts.
constexpr double prior_steps = 10;                        // The error of a fit that has no data.

Overlap coarser(const Overlap& fine, const Size3& bin) {
  Overlap coarse({divide_up(fine.size[0], bin[0]), divide_up(fine.size[1], bin[1]), divide_up(fine.size[2], bin[2])});
  parallel_for(coarse.size[1], [&](int64_t row) {
    for (int64_t z = 0; z < fine.size[2]; ++z) {
      for (int64_t y = row * bin[1]; y < std::min((row + 1) * bin[1], fine.size[1]); ++y) {
        RayPair* means = &coarse.at(0, row, z / bin[2]);
        for (int64_t x = 0; x < fine.size[0]; ++x) {
          const RayPair& pair = fine.at(x, y, z);
          if (pair.weight == 0) continue;
          RayPair& mean = means[x / bin[0]];
          mean.weight += pair.weight;
          mean.ends += pair.weight / mean.weight * (pair.ends - mean.ends);
        }
      }
    }
  });
  return coarse;
}

/// From x to x + 1, scaled so that its noise does not depend on how many rays stand behind it.
std::optional<Eigen::Matrix<double, 2, 3>> slope_across(const Overlap& overlap, int64_t x, int64_t y, int64_t z) {
  const RayPair &left = overlap.at(x, y, z), &right = overlap.at(x + 1, y, z);
  if (left.weight == 0 || right.weight == 0) return std::nullopt;
  const float scale = std::sqrt(left.weight * right.weight / (left.weight + right.weight));
  return (scale * (right.ends - left.ends)).cast<double>();
}

/// Those of independent rays add up.
struct NormalEquations {
  Matrix2d hessian = Matrix2d::Zero();
  Vector2d rhs = Vector2d::Zero();
  Matrix2d scatter = Matrix2d::Zero();  ///< Of the right-hand side, among parts of the scan.

  Correction solved() const {
    const Matrix2d variance = (hessian + Matrix2d::Identity() / (prior_steps * prior_steps)).inverse();
    return {variance * rhs, variance};
  }
};

/// Adds the slopes in some columns and rows, weighted by how well their ends agree. All views get the same weight,
/// since picking those that agree would confirm whatever geometry is being tried.
void add_patch(const Overlap& overlap, Range slopes, Range rows, NormalEquations& equations) {
  // A misalignment moves the two ends in opposite ways, so the sum of their changes is noise.
  Matrix2d signal_and_noise = Matrix2d::Zero(), noise = Matrix2d::Zero();
  Eigen::Matrix<double, 2, scan_parts> part_rhs = Eigen::Matrix<double, 2, scan_parts>::Zero();
  double misfit = 0, count = 0;
  for (int64_t z = 0; z < overlap.size[2]; ++z) {
    for (int64_t y = rows.begin; y < rows.end; ++y) {
      const int64_t part = overlap.size[2] > 1 ? z * scan_parts / overlap.size[2] : y / 4 % scan_parts;
      for (int64_t x = slopes.begin; x < slopes.end; ++x) {
        const auto slope = slope_across(overlap, 2 * x, y, z);
        if (!slope) continue;
        const Eigen::Vector3d difference = slope->row(0) - slope->row(1), sum = slope->row(0) + slope->row(1);
        signal_and_noise += difference.tail<2>() * difference.tail<2>().transpose();
        noise += sum.tail<2>() * sum.tail<2>().transpose();
        part_rhs.col(part) -= difference[0] * difference.tail<2>();
        misfit += difference[0] * difference[0];
        ++count;
      }
    }
  }
  const double energy = signal_and_noise.trace();
  if (count < least_patch_slopes || energy == 0) return;
  constexpr double least_misfit = 1e-3, ridge = 1e-6;  // Shares of the energy, for data without noise.
  const double variance = (misfit + least_misfit * energy) / count;
  signal_and_noise.diagonal().array() += ridge * energy;

  // A patch may show the offset well and the roll hardly at all, so each direction counts by its own share of signal.
  const Eigen::GeneralizedSelfAdjointEigenSolver<Matrix2d> directions(noise, signal_and_noise);
  Matrix2d weight = Matrix2d::Zero();
  for (int index = 0; index < 2; ++index) {
    const double share = 1 - directions.eigenvalues()[index];
    constexpr double chance_sigmas = 8, sure_share = 0.8;  // Noise alone gives a share of about 1 / √count.
    if (share < std::min(chance_sigmas / std::sqrt(count), sure_share)) continue;
    const Vector2d direction = directions.eigenvectors().col(index), response = signal_and_noise * direction;
    weight += share / variance * response * direction.transpose();
    equations.hessian += share * share / variance * response * response.transpose();
  }
  part_rhs = weight * part_rhs;
  equations.rhs += part_rhs.rowwise().sum();
  equations.scatter += part_rhs * part_rhs.transpose();
}

std::vector<Range> even_parts(int64_t count, int64_t least_size) {
  return split({0, count}, divide_up(count, std::max<int64_t>(count / least_size, 1)));
}

/// Slopes over every width from two pixels to the whole strip: fine ones see edges, and coarse ones smooth objects.
Correction fit_all_widths(Overlap overlap, int64_t patch_slopes, int64_t patch_rows) {
  NormalEquations all;
  while (overlap.size[0] > 1) {
    const std::vector<Range> bands = even_parts(overlap.size[1], patch_rows);
    std::vector<NormalEquations> of_bands(bands.size());
    parallel_for(std::ssize(bands), [&](int64_t band) {
      for (const Range slopes : even_parts(overlap.size[0] / 2, patch_slopes))
        add_patch(overlap, slopes, bands[band], of_bands[band]);
    });
    NormalEquations level;
    for (const NormalEquations& band : of_bands)
      level.hessian += band.hessian, level.rhs += band.rhs, level.scatter += band.scatter;
    // Each pair is here from both its ends, and shares noise with its neighbours. Parts that disagree count less still.
    constexpr double times_counted = 3;
    const double inflation = times_counted * std::max(1.0, (level.solved().variance * level.scatter).trace() / 2);
    all.hessian += level.hessian / inflation;
    all.rhs += level.rhs / inflation;
    const bool is_one_view = overlap.size[2] == 1;
    overlap = coarser(overlap, {2, overlap.size[1] > 8 && !is_one_view ? 2 : 1, overlap.size[2] > 32 ? 2 : 1});
  }
  return all.solved();
}

}  // namespace

double agreement_in(const Overlap& overlap) {
  const Overlap smoothed = coarser(overlap, {2, 2, overlap.size[2] > 8 ? 2 : 1});
  double difference = 0, energy = 0, count = 0;
  for (int64_t z = 0; z < smoothed.size[2]; ++z) {
    for (int64_t y = 0; y < smoothed.size[1]; ++y) {
      for (int64_t x = 0; x + 1 < smoothed.size[0]; ++x) {
        const auto slope = slope_across(smoothed, x, y, z);
        if (!slope) continue;
        difference += std::pow((*slope)(0, 0) - (*slope)(1, 0), 2);
        energy += slope->col(0).squaredNorm();
        ++count;
      }
    }
  }
  return count >= least_slopes && energy > 0 ? 1 - difference / energy : 0;
}

Correction correction_for(Overlap overlap) {
  // The mean of a full scan has little noise, and is symmetric however wide the cone. But uneven lighting tilts it,
  // and leaves alone what changes from view to view.
  const Overlap mean = coarser(overlap, {1, 1, std::max<int64_t>(overlap.size[2], 1)});
  parallel_for(overlap.size[2], [&](int64_t z) {
    for (size_t at = 0; at < mean.pairs.size(); ++at)
      overlap.pairs[z * mean.pairs.size() + at].ends -= mean.pairs[at].ends;
  });
  const Correction changing = fit_all_widths(std::move(overlap), /*patch_slopes=*/8, /*patch_rows=*/4);
  Correction steady = fit_all_widths(mean, /*patch_slopes=*/4, /*patch_rows=*/32);

  // So where the two differ by more than three standard errors, the mean is taken to be that far off.
  const Vector2d allowed = 9 * (changing.variance + steady.variance).diagonal();
  steady.variance.diagonal() += ((changing.steps - steady.steps).cwiseAbs2() - allowed).cwiseMax(0);
  const Matrix2d gain = changing.variance * (changing.variance + steady.variance).inverse();
  return {changing.steps + gain * (steady.steps - changing.steps), gain * steady.variance};
}

}  // namespace twinvox::ct
