#include "dwi/eddy/field_changes.h"

#include <algorithm>
#include <numeric>
#include <tuple>
#include <utility>

#include "core/finite.h"
#include "core/parallel.h"
#include "dwi/acquisition/images.h"
#include "numerics/conjugate_gradients.h"
#include "numerics/spline_grid.h"

// Displacing by a further d voxels changes a corrected volume by (G d)′ = G′ d + G d′, where G is the volume without
// its Jacobian and the derivative is along the phase-encoding axis.

namespace twinvox {
namespace {

/// The images' normal equations at one voxel, for the value and the slope of each field along one axis.
struct VoxelEquations {
  int64_t offset = 0, stride = 0;
  float hessian[4][4] = {}, rhs[4] = {};
};

/// About `spacing_mm` apart, and no closer than two voxels.
std::array<Knots, 3> knots_over(const CentredGrid& grid, double spacing_mm) {
  std::array<Knots, 3> knots;
  for (int axis = 0; axis < 3; ++axis) {
    const double voxels = std::max(2.0, spacing_mm / grid.step(axis));
    knots[axis] = {static_cast<int>((grid.size[axis] - 1) / voxels) + 4, voxels, -voxels};
  }
  return knots;
}

/// With mirrored ends, per mm². It is its own transpose.
std::vector<float> laplacian(std::span<const float> values, const CentredGrid& grid) {
  std::vector<float> bends(values.size());
  for (int axis = 0; axis < 3; ++axis) {
    const int64_t run = stride_of(axis, grid.size), block = run * grid.size[axis];
    const float scale = 1 / (grid.step(axis) * grid.step(axis));
    for (int64_t first = 0; first < grid.voxels(); first += block) {
      for (int64_t at = first + run; at < first + block; ++at) {
        const float rise = scale * (values[at] - values[at - run]);
        bends[at - run] += rise;
        bends[at] -= rise;
      }
    }
  }
  return bends;
}

/// The normal equations for the coefficients of both fields, those for pitch first.
class ChangeSystem {
 public:
  ChangeSystem(const CentredGrid& grid, const FieldChangeSettings& settings, std::vector<VoxelEquations> equations)
      : voxels_(grid.voxels()),
        splines_(knots_over(grid, settings.knot_mm), grid.size),
        equations_(std::move(equations)) {
    // Per mm³, so that the knots' spacing does not change the balance. The ridge leaves to the volumes' own
    // parameters what they explain as well.
    constexpr double bending = 2, ridge = 1e-3;
    const auto knot_mm = [&](int axis) { return splines_.knots(axis).spacing * grid.step(axis); };
    knots_ = {splines_.counts(), narrowed({knot_mm(0), knot_mm(1), knot_mm(2)})};
    bending_ = static_cast<float>(bending * settings.lambda * cell_volume(knots_));
    ridge_ = static_cast<float>(ridge * cell_volume(knots_));
  }

  void step(FieldChanges& changes) const {
    constexpr int iterations = 20;    // The next step takes up what these leave.
    constexpr double solved = 1e-12;  // A squared residual, in variances, that leaves nothing to gain.
    const size_t count = 2 * knots_.voxels();
    changes.coefficients.resize(count);
    changes.hz_per_degree.resize(2 * voxels_);
    std::vector<float> solution(count), residual(count), direction(count), scratch(count);
    gather([](const VoxelEquations& voxel, int row) { return -voxel.rhs[row]; }, residual);
    add_penalty(changes.coefficients, residual);
    const std::vector<float> diagonal = rough_diagonal();
    using Vector = std::span<float>;
    ConjugateGradients<SpanAlgebra<float>>(
        {}, {solution, residual, direction, scratch}, [&](Vector in, Vector out) { multiply(in, out); },
        [&](Vector in, Vector out) { std::ranges::transform(in, diagonal, out.begin(), std::divides()); })
        .solve(iterations, solved);
    if (!all_finite(solution)) return;
    std::ranges::transform(changes.coefficients, solution, changes.coefficients.begin(), std::plus());
    for (int k = 0; k < 2; ++k) {
      const std::vector<float> hz = splines_.apply(field(solution, k));
      for (int64_t at = 0; at < voxels_; ++at) changes.hz_per_degree[k * voxels_ + at] += hz[at];
    }
  }

 private:
  std::span<const float> field(std::span<const float> both, int64_t k) const {
    return both.subspan(k * knots_.voxels(), knots_.voxels());
  }

  /// Takes each voxel's four rows to the knots.
  template <typename Row>
  void gather(Row row_of, std::span<float> sums) const {
    parallel_for(2, [&](int64_t k) {
      std::vector<float> volume(voxels_);
      for (const VoxelEquations& voxel : equations_) {
        const float half = 0.5F * row_of(voxel, 2 * k + 1);
        volume[voxel.offset] += row_of(voxel, 2 * k);
        volume[voxel.offset + voxel.stride] += half;
        volume[voxel.offset - voxel.stride] -= half;
      }
      std::ranges::copy(splines_.adjoint(volume), &sums[k * knots_.voxels()]);
    });
  }

  void add_penalty(std::span<const float> coefficients, std::span<float> sums) const {
    for (int64_t k = 0, at = 0; k < 2; ++k) {
      for (const float bend : laplacian(laplacian(field(coefficients, k), knots_), knots_)) {
        sums[at] += bending_ * bend + ridge_ * coefficients[at];
        ++at;
      }
    }
  }

  void multiply(std::span<const float> coefficients, std::span<float> product) const {
    std::array<std::vector<float>, 2> hz;
    parallel_for(2, [&](int64_t k) { hz[k] = splines_.apply(field(coefficients, k)); });
    const auto row_of = [&](const VoxelEquations& voxel, int row) {
      const auto part = [&](int64_t k) {
        const float* at = &hz[k][voxel.offset];
        return voxel.hessian[row][2 * k] * *at +
               voxel.hessian[row][2 * k + 1] * 0.5F * (at[voxel.stride] - at[-voxel.stride]);
      };
      return part(0) + part(1);
    };
    gather(row_of, product);
    add_penalty(coefficients, product);
  }

  /// For Jacobi's preconditioner.
  std::vector<float> rough_diagonal() const {
    // Gathering weighs by a spline, where the diagonal has the square of it or of its slope. These stand for the rest.
    constexpr float value_share = 0.3F, slope_share = 0.1F;
    constexpr float biharmonic_centre = 42;  // The middle of the squared Laplacian's stencil, in three dimensions.
    const auto row_of = [](const VoxelEquations& voxel, int row) {
      return row % 2 == 0 ? value_share * (voxel.hessian[row][row] + slope_share * voxel.hessian[row + 1][row + 1]) : 0;
    };
    std::vector<float> diagonal(2 * knots_.voxels());
    gather(row_of, diagonal);
    const float spacing = std::cbrt(knots_.step(0) * knots_.step(1) * knots_.step(2));
    for (float& entry : diagonal) entry += ridge_ + biharmonic_centre * bending_ / std::pow(spacing, 4.0F);
    return diagonal;
  }

  int64_t voxels_;
  SplineGrid splines_;
  CentredGrid knots_;  // With their spacing in mm.
  std::vector<VoxelEquations> equations_;
  float bending_ = 0, ridge_ = 0;
};

/// One for each voxel of the mask that has two neighbours on either side.
std::vector<VoxelEquations> voxels_to_fit(const Level& level, int axis) {
  const Int3 size = level.grid().size;
  std::vector<VoxelEquations> equations;
  equations.reserve(level.mask_voxels().size());
  for (const int64_t offset : level.mask_voxels()) {
    const int place = voxel_at(offset, size)[axis];
    if (place >= 2 && place + 2 < size[axis]) equations.push_back({offset, stride_of(axis, size)});
  }
  return equations;
}

/// What one group of volumes shows.
struct GroupImages {
  const float* mean;
  const float* sums[2];
  const float* field_slope;
  double mm_per_hz, weight;
  const double (&products)[2][2];

  void add_to(VoxelEquations& voxel) const {
    constexpr double least_jacobian = 0.33;  // About where the weight below reaches zero.
    const auto jacobian = [&](int k) { return 1 + mm_per_hz * field_slope[voxel.offset + k * voxel.stride]; };
    const auto unmodulated = [&](int k) {
      return mean[voxel.offset + k * voxel.stride] / std::max(jacobian(k), least_jacobian);
    };
    const double columns[] = {(8 * (unmodulated(1) - unmodulated(-1)) - unmodulated(2) + unmodulated(-2)) / 12,
                              unmodulated(0)};
    // Signal that piled up says little, and the Jacobian has amplified the noise of what was spread out.
    const double trust = weight * std::clamp(3 * jacobian(0) - 1, 0.0, 1.0) / std::max(jacobian(0), 1.0);
    for (int row = 0; row < 4; ++row) {
      voxel.rhs[row] -= trust * columns[row % 2] * sums[row / 2][voxel.offset];
      for (int k = 0; k < 4; ++k)
        voxel.hessian[row][k] += trust * columns[row % 2] * columns[k % 2] * products[row / 2][k / 2];
    }
  }
};

/// The volumes of one shell and one direction of phase encoding.
struct Group {
  std::vector<int64_t> volumes;
  double products[2][2] = {};  ///< Of their leverages.
};

/// How many voxels each volume moves against its prediction, for 1 Hz a degree of each field. What the whole group
/// shares is left out: an error of the measured field would look the same.
std::vector<std::array<double, 2>> leverages(const EddyProblem& problem, std::span<const float> prediction,
                                             const Group& group, std::span<const VolumeParameters> parameters) {
  const int64_t count = problem.volumes();
  std::vector<std::array<double, 2>> leverage(group.volumes.size());
  for (int64_t m = 0; m < count; ++m) {
    if (problem.scans[m].axis != problem.scans[group.volumes.front()].axis) continue;
    const std::array<double, 2> tilt = tilt_of(parameters[m].pose);
    const auto share = [&](int64_t n) { return (m == n ? 1.0 : 0.0) - prediction[n * count + m]; };
    double shared = 0;
    for (const int64_t n : group.volumes) shared += share(n) / group.volumes.size();
    for (size_t i = 0; i < leverage.size(); ++i) {
      for (int k = 0; k < 2; ++k)
        leverage[i][k] += (share(group.volumes[i]) - shared) * problem.scans[m].readout * tilt[k];
    }
  }
  return leverage;
}

double variance_of(const EddyProblem& problem, std::span<const float> prediction, const Group& group,
                   const GroupMeans& summary) {
  const int64_t count = problem.volumes(), voxels = std::ssize(summary.samples) / count;
  constexpr double rounding_share = 1e-8;  // Of the squared signal, so that a perfect prediction has a variance.
  double squares = 0;
  for (const int64_t n : group.volumes) {
    std::vector<double> left(&summary.samples[n * voxels], &summary.samples[n * voxels] + voxels);
    squares += rounding_share * std::inner_product(left.begin(), left.end(), left.begin(), 0.0);
    for (int64_t m = 0; m < count; ++m) {
      for (int64_t at = 0; at < voxels; ++at)
        left[at] -= double{prediction[n * count + m]} * summary.samples[m * voxels + at];
    }
    squares += std::inner_product(left.begin(), left.end(), left.begin(), 0.0);
  }
  return squares / (voxels * std::ssize(group.volumes));
}

/// Mixing the corrected series with the `weights` then leaves two sums for each group at its start.
std::vector<Group> groups_of(const EddyProblem& problem, std::span<const VolumeParameters> parameters,
                             std::span<const float> prediction, std::span<float> weights) {
  const int64_t count = problem.volumes();
  std::map<std::tuple<int, int, bool>, Group> alike;
  for (int64_t n = 0; n < count; ++n) {
    if (problem.is_registered(n))
      alike[{problem.scans[n].axis, problem.merged_shell_of[n], problem.scans[n].readout > 0}].volumes.push_back(n);
  }
  std::vector<Group> groups;
  for (auto& [kind, group] : alike) {
    if (group.volumes.size() < 2) continue;
    const std::vector<std::array<double, 2>> leverage = leverages(problem, prediction, group, parameters);
    for (size_t i = 0; i < leverage.size(); ++i) {
      const int64_t n = group.volumes[i];
      for (int k = 0; k < 2; ++k) {
        float* row = &weights[(2 * groups.size() + k) * count];
        for (int64_t m = 0; m < count; ++m)
          row[m] += leverage[i][k] * ((m == n ? 1.0F : 0.0F) - prediction[n * count + m]);
        for (int l = 0; l < 2; ++l) group.products[k][l] += leverage[i][k] * leverage[i][l];
      }
    }
    groups.push_back(std::move(group));
  }
  return groups;
}

}  // namespace

void update_field_changes(const EddyProblem& problem, const Level& level, std::span<const VolumeParameters> parameters,
                          std::span<const float> prediction, const GroupMeans& summary, SeriesEngine& engine,
                          Monitor& monitor, FieldChanges& changes) {
  const CentredGrid& grid = level.grid();
  const int64_t voxels = grid.voxels();
  std::vector<float> weights(prediction.size());
  const std::vector<Group> groups = groups_of(problem, parameters, prediction, weights);
  engine.mix(weights);
  std::vector<float> summed(2 * groups.size() * voxels);
  engine.read({0, 2 * std::ssize(groups)}, summed);

  const HostStage stage(monitor, "field_changes");
  std::vector<VoxelEquations> equations;
  int64_t first = 0;
  for (int64_t g = 0, axis = -1; g < std::ssize(groups); ++g) {
    const int64_t n = groups[g].volumes.front();
    const Encoding& scan = problem.scans[n];
    if (std::exchange(axis, scan.axis) != scan.axis) {
      first = std::ssize(equations);
      std::ranges::copy(voxels_to_fit(level, scan.axis), std::back_inserter(equations));
    }
    const double variance = variance_of(problem, prediction, groups[g], summary);
    const GroupImages images{&summary.means[problem.merged_shell_of[n] * voxels],
                             {&summed[2 * g * voxels], &summed[(2 * g + 1) * voxels]},
                             &level.view().field[(1 + scan.axis) * voxels],
                             scan.readout * grid.step(scan.axis),
                             variance > 0 ? 1 / variance : 0,
                             groups[g].products};
    const std::vector<Range> runs = split({first, std::ssize(equations)}, 4096);
    parallel_for(std::ssize(runs), [&](int64_t run) {
      for (int64_t at = runs[run].begin; at < runs[run].end; ++at) images.add_to(equations[at]);
    });
  }
  // The penalty is for a human head, and so is a spacing that is too wide for this one. A smaller head is scaled up.
  constexpr double least_human_radius_mm = 45;
  const double growth = std::max(1.0, least_human_radius_mm / level.radius());
  FieldChangeSettings settings = problem.settings.field_changes;
  if (settings.knot_mm < level.radius() / 2) settings.knot_mm *= growth;
  ChangeSystem({grid.size, static_cast<float>(growth) * grid.spacing}, settings, std::move(equations)).step(changes);
}

}  // namespace twinvox
