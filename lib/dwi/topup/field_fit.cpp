#include "dwi/topup/field_fit.h"

#include "dwi/acquisition/images.h"
#include "dwi/eddy/problem.h"
#include "dwi/topup/field_step.h"
#include "numerics/statistics.h"

namespace twinvox {
namespace {

// How much the field's roughness counts. A clean pair of a real head shows detail at every voxel, and a noisy one
// almost none, so no one weight suits both: it is read from the images, and the user's is added.

/// Above this, it is noise that limits the detail of the field.
constexpr double noise_limited_smoothness = 50;

struct Penalty {
  /// The weight that the images suggest for the integral of the displacement's squared curvature, in mm, beside
  /// squared differences in units of their variance.
  double smoothness = 0;
  /// The whole weight of FieldCost::roughness beside FieldCost::mismatch.
  double stiffness = 0;
};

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

/// `diagonal` is that of FieldEquations.
Penalty penalty_for(const FieldProblem& problem, std::span<const Encoding> scans, const FieldCost& cost,
                    std::span<const float> diagonal, double lambda, bool follows_mismatch) {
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
    const double determined = determined_knots(diagonal, stiffness * problem.roughness_diagonal());
    (stiffness * cost.roughness < noise * determined ? low : high) = middle;
  }
  const double wanted =
      lambda * (follows_mismatch ? variance : 1) * differences * cell_volume(problem.knots) / lambda_volume;
  return {low, wanted + low * per_smoothness};
}

/// A level ends once a step lowers its cost by less than this share.
constexpr double least_gain = 0.005;
/// The shares of a step that are tried, until one lowers the cost.
constexpr double backtracking_shares[] = {1, 0.5, 0.2, 0.05};
/// Of conjugate gradients in one step. The next step takes up what they leave.
constexpr int rough_iterations = 10, full_iterations = 25;
/// The images are scaled to this, which --lambda presumes.
constexpr double scaled_mean = 100;

/// One filter that does the work of two. Smoothing that would not fit beside the prefilter is cut short.
Taps smoothing_and(const Taps& prefilter, double sigma_voxels) {
  const Taps smoothing = gaussian_taps(std::min(sigma_voxels, (Taps::max_radius - prefilter.radius) / gaussian_reach));
  Taps both{.radius = smoothing.radius + prefilter.radius, .taps = {}};
  for (int a = -smoothing.radius; a <= smoothing.radius; ++a) {
    for (int b = std::max(-a, -prefilter.radius); b <= prefilter.radius; ++b) {
      both.taps[a + b] += smoothing.taps[std::abs(a)] * prefilter.taps[std::abs(b)];
    }
  }
  return both;
}

/// Interpolation smooths noise most halfway between voxels, which draws estimates there. One more point over the same
/// length meets every fraction of a voxel whatever the estimate, and a point between each two cancels the pull.
enum class Sampling { voxels, one_more, twice };

CentredGrid comparison_points(const CentredGrid& grid, int subsampling, const std::array<Sampling, 3>& sampling) {
  constexpr int fewest_points = 8;  // Along an axis, so that a thin slab is not subsampled away.
  Int3 size;
  Vec3 spacing;
  for (int axis = 0; axis < 3; ++axis) {
    const int voxels = grid.size[axis], step = std::clamp(voxels / fewest_points, 1, subsampling);
    auto count = static_cast<int>(divide_up(voxels, step));
    if (sampling[axis] == Sampling::one_more && voxels > 1) ++count;
    if (sampling[axis] == Sampling::twice) count += count - 1;
    size = size.with(axis, count);
    spacing[axis] = grid.step(axis) * (count > 1 ? (voxels - step) / (count - 1.0) : 1);
  }
  return {size, narrowed(spacing)};
}

std::array<Sampling, 3> sampling_for(const FieldLevel& level, const TopupSettings& settings,
                                     std::span<const Encoding> scans, double smoothness) {
  std::array<Sampling, 3> sampling{};
  if (!settings.regrids) return sampling;
  if (level.estimates_movement) return {Sampling::one_more, Sampling::one_more, Sampling::one_more};
  // Where detail outweighs noise the pull is harmless, and the field should fit the voxels that it will be applied to.
  const bool is_finest = level.fwhm_mm == std::ranges::min(settings.levels, {}, &FieldLevel::fwhm_mm).fwhm_mm;
  if (is_finest && smoothness > noise_limited_smoothness) {
    for (const Encoding& scan : scans) sampling[scan.axis] = Sampling::twice;
  }
  return sampling;
}

FieldEstimate stepped(FieldEstimate estimate, const FieldStep& step, double share) {
  for (size_t at = 0; at < step.coefficients.size(); ++at) {
    estimate.field.coefficients[at] += static_cast<float>(share) * step.coefficients[at];
  }
  for (size_t n = 0; n < step.poses.size() / 6; ++n) {
    RigidParameters scaled;
    std::ranges::transform(std::span(step.poses).subspan(6 * n, 6), scaled.begin(),
                           [&](double v) { return share * v; });
    const Pose change = pose_from_step(scaled);
    Pose& pose = estimate.to_reference[n + 1];
    pose = {change.matrix * pose.matrix, change.offset + pose.offset};
  }
  return estimate;
}

}  // namespace

int64_t first_contrasting(std::span<const Encoding> scans) {
  constexpr double least_difference_share = 0.05;  // Less shows too little of the field.
  const auto displacement = [](const Encoding& scan) { return scan.readout * Mat3{}.rows[scan.axis]; };
  const Vec3 first = displacement(scans.front());
  const auto differs = [&](const Encoding& scan) {
    return norm(displacement(scan) - first) > least_difference_share * norm(first);
  };
  return std::ranges::find_if(scans, differs) - scans.begin();
}

FieldFit::FieldFit(const EncodedVolumes& volumes, TopupSettings settings)
    : volumes_(volumes), settings_(std::move(settings)), scaled_(volumes.samples.size()) {
  const int64_t voxels = volumes.grid.voxels();
  const double overall = mean_value(volumes.samples);
  for (int64_t n = 0; n < std::ssize(volumes.scans); ++n) {
    const double scale = scaled_mean / (settings_.equalises_means ? mean_value(volumes.volume(n)) : overall);
    std::ranges::transform(volumes.volume(n), &scaled_[n * voxels], [&](float value) { return scale * value; });
  }
}

std::array<KnotLine, 3> FieldFit::knots_for(const FieldLevel& level) const {
  std::array<KnotLine, 3> knots;
  for (int axis = 0; axis < 3; ++axis) {
    const int voxels = volumes_.grid.size[axis];
    const double spacing = std::round(level.knot_mm / volumes_.grid.step(axis));
    knots[axis] = covering_knots(voxels, static_cast<int>(std::clamp<double>(spacing, 1, voxels)));
  }
  return knots;
}

FieldProblem FieldFit::problem_for(const FieldLevel& level, const FieldEstimate& estimate) const {
  const CentredGrid& grid = volumes_.grid;
  const Interpolator interpolator = settings_.interpolates_linearly ? linear_interpolator() : cubic_interpolator();
  FieldProblem problem{.grid = grid,
                       .samples = scaled_,
                       .basis = interpolator.basis,
                       .points = comparison_points(grid, level.subsampling,
                                                   sampling_for(level, settings_, volumes_.scans, estimate.smoothness)),
                       .penalises_slope = settings_.penalises_slope,
                       .moves = level.estimates_movement};
  for (const Encoding& scan : volumes_.scans) problem.axes.push_back(scan.axis);
  const std::array<KnotLine, 3> knots = knots_for(level);
  Vec3 knot_mm;
  for (int axis = 0; axis < 3; ++axis) {
    const double voxel_mm = grid.step(axis), stride = problem.points.step(axis) / voxel_mm;
    const double averaging_variance = std::max(stride * stride - 1, 0.0) / 12;
    problem.filters[axis] = smoothing_and(
        interpolator.prefilter, std::sqrt(std::pow(level.fwhm_mm / fwhm_per_sigma / voxel_mm, 2) + averaging_variance));
    const std::vector<double> positions = centred_positions(problem.points.size[axis], stride, grid.size[axis]);
    problem.values[axis] = spline_map(knots[axis].as_knots(), positions);
    problem.slopes[axis] = spline_map(knots[axis].as_knots(), positions, true);
    for (float& weight : problem.slopes[axis].weights) weight /= voxel_mm;
    problem.knots.size = problem.knots.size.with(axis, knots[axis].count);
    knot_mm[axis] = knots[axis].spacing * voxel_mm;
  }
  problem.knots.spacing = narrowed(knot_mm);
  return problem;
}

void FieldFit::refine(const FieldLevel& level, Backend& backend, const Limits& limits, FieldEstimate& estimate) const {
  const FieldProblem problem = problem_for(level, estimate);
  const std::unique_ptr<FieldEngine> engine = open_field_engine(problem, backend, limits);
  estimate.field = estimate.field.coefficients.empty()
                       ? SplineField{knots_for(level), std::vector<float>(problem.knots.voxels())}
                       : refitted(estimate.field, knots_for(level), problem.grid.size);
  const auto evaluate = [&](const FieldEstimate& at) {
    return engine->evaluate(at.field.coefficients, warps_of(at.to_reference, volumes_.scans, problem.grid));
  };
  // A constant field shifts the volumes just as movements would, so one such movement is taken to be zero.
  const int64_t held = first_contrasting(volumes_.scans);
  StepTerms terms{.iterations = level.solves_roughly ? rough_iterations : full_iterations,
                  .held_parameter = static_cast<int>(6 * (held - 1) + volumes_.scans[held].axis)};

  FieldCost cost = evaluate(estimate);
  for (int iteration = 0; iteration < level.iterations; ++iteration) {
    FieldEquations equations = engine->linearise();
    const Penalty penalty =
        penalty_for(problem, volumes_.scans, cost, equations.diagonal, level.lambda, settings_.lambda_follows_mismatch);
    estimate.smoothness = penalty.smoothness;
    terms.stiffness = penalty.stiffness;
    const auto total = [&, points = cost.points](const FieldCost& of) {
      return of.mismatch * points / of.points + penalty.stiffness * of.roughness;
    };
    const double before = total(cost);
    const FieldStep step = gauss_newton_step(*engine, problem, std::move(equations), terms);
    for (const double share : backtracking_shares) {
      FieldEstimate trial = stepped(estimate, step, share);
      const FieldCost tried = evaluate(trial);
      if (!(total(tried) < before)) continue;
      estimate = std::move(trial);
      cost = tried;
      break;
    }
    if (!(total(cost) < (1 - least_gain) * before)) break;
  }
}

std::vector<EpiWarp> warps_of(std::span<const Pose> to_reference, std::span<const Encoding> scans,
                              const CentredGrid& grid) {
  const auto from_reference = [](const Pose& pose) { return VolumeParameters{.pose = rigid_inverse(pose)}; };
  return warps_of(transformed<VolumeParameters>(to_reference, from_reference), scans, grid);
}

}  // namespace twinvox
