#include "dwi/topup/smoothness.h"

#include "dwi/acquisition/images.h"

namespace twinvox {
namespace {

/// Below the least, the field takes up differences of contrast and fits other volumes worse.
constexpr double least_smoothness = 7, most_smoothness = 3000;
/// What --lambda's integral is divided by, in mm³. With it the usual schedules restrain their first levels, and leave
/// the last ones to the images.
constexpr double lambda_volume = 800;
/// Of images whose mean is 100, so that identical ones still have a scale.
constexpr double least_variance = 1e-2;

/// About how many coefficients the images determine, rather than the penalty.
double determined_knots(std::span<const float> diagonal, double penalty_diagonal) {
  // Around a knot the images prevail below some frequency, which goes as the fourth root of the ratio of the diagonals.
  // In three dimensions the share of the frequencies below it goes as the cube of that.
  constexpr size_t many_knots = 20000, prime_stride = 37;  // A sample of them is enough, if it meets every column.
  const size_t stride = diagonal.size() < many_knots ? 1 : prime_stride;
  double count = 0;
  for (size_t at = 0; at < diagonal.size(); at += stride) {
    const double ratio = diagonal[at] / penalty_diagonal, share = std::sqrt(ratio * std::sqrt(ratio));
    count += share / (1 + share);
  }
  return count * static_cast<double>(stride);
}

}  // namespace

double roughness_diagonal(const FieldProblem& problem) {
  double sum = 0, squares = 0;
  for (int axis = 0; axis < 3; ++axis) {
    const double weight = 1 / std::pow(problem.knots.step(axis), 2);
    sum += weight;
    squares += weight * weight;
  }
  return problem.penalises_slope ? 2 * sum : 4 * sum * sum + 2 * squares;
}

Penalty penalty_for(const FieldProblem& problem, std::span<const Encoding> scans, const FieldCost& cost,
                    std::span<const float> diagonal, AskedPenalty asked) {
  double mm_per_hz = 0;
  for (const Encoding& scan : scans) {
    mm_per_hz = std::max(mm_per_hz, std::abs(scan.readout) * problem.grid.step(scan.axis));
  }
  const double differences = std::max(cost.points, 1.0) * (problem.volumes() - 1);
  const double variance = std::max(cost.mismatch / differences, least_variance);
  // The bounds were found on voxels of about 3 mm. This keeps their meaning for a head of any size.
  constexpr double usual_voxel_mm = 3;
  constexpr double slope_weight = 1.0 / 30;  // Per mm²: a squared slope beside a squared curvature.
  const double scale = std::cbrt(cell_volume(problem.grid)) / usual_voxel_mm;
  const double per_smoothness = variance * mm_per_hz * mm_per_hz * cell_volume(problem.knots) /
                                cell_volume(problem.points) * (problem.penalises_slope ? slope_weight : scale * scale);

  // The evidence is highest where the penalty amounts to one variance for each determined coefficient (MacKay 1992).
  const double noise = variance * std::max(1.0, cell_volume(problem.grid) / cell_volume(problem.points));
  double low = least_smoothness, high = cost.roughness > 0 ? most_smoothness : low;
  constexpr int halvings = 18;  // Find the smoothness to 3e-5 of itself.
  for (int halving = 0; halving < halvings; ++halving) {
    const double middle = std::sqrt(low * high), stiffness = middle * per_smoothness;
    const double determined = determined_knots(diagonal, stiffness * roughness_diagonal(problem));
    (stiffness * cost.roughness < noise * determined ? low : high) = middle;
  }
  const double wanted =
      asked.lambda * (asked.follows_mismatch ? variance : 1) * differences * cell_volume(problem.knots) / lambda_volume;
  return {low, wanted + low * per_smoothness};
}

}  // namespace twinvox
