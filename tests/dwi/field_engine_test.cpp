#include <numeric>

#include "dwi/topup/field_fit.h"
#include "dwi/topup/field_step.h"
#include "tests/reference/field.h"
#include "tests/support/backends.h"
#include "tests/support/data.h"

namespace twinvox::test {
namespace {

/// White noise under a rough field, on awkward sizes, beside the same in double precision.
class FieldCase {
 public:
  struct Change {
    std::vector<double> coefficients, poses;
  };

  FieldCase(Backend& backend, std::vector<Encoding> scans, const FieldLevel& level, bool penalises_slope)
      : samples_(noise(grid_.voxels() * std::ssize(scans))),
        scans_(std::move(scans)),
        fit_({grid_, samples_, scans_}, {.levels = {level}, .penalises_slope = penalises_slope}),
        problem(fit_.problem_for(level, fit_.start())),
        engine(open_field_engine(problem, backend)) {
    std::vector<float> coefficients = noise(problem.knots.voxels(), 2);
    for (float& hz : coefficients) hz = 30 * hz - 5;
    const std::array<KnotLine, 3> knots = fit_.knots_for(level);
    field_ = {{knots[0].count, knots[1].count, knots[2].count},
              {knots[0].spacing, knots[1].spacing, knots[2].spacing},
              {coefficients.begin(), coefficients.end()}};
    for (size_t n = 0; n < scans_.size(); ++n)
      poses_.push_back(pose_from_eddy({0.3 * n, -0.4 * n, 0, 0, 0.02 * n, -0.03 * n}));
    cost = engine->evaluate(coefficients, warps_of(poses_, scans_, grid_));
    weights_ = corrected({}, 0).weights;
  }

  /// Each volume's difference from the mean at each point, times the root of the point's weight.
  std::vector<double> residuals(const Change& change = {}, double amount = 0) const {
    const std::vector<std::vector<double>> values = corrected(change, amount).values;
    std::vector<double> all;
    for (size_t at = 0; at < weights_.size(); ++at) {
      double mean = 0;
      for (const auto& volume : values) mean += volume[at] / values.size();
      for (const auto& volume : values) all.push_back(std::sqrt(weights_[at]) * (volume[at] - mean));
    }
    return all;
  }
  std::vector<double> derivative(const Change& change) const {
    std::vector<double> slope = residuals(change, 1e-5);
    std::ranges::transform(slope, residuals(change, -1e-5), slope.begin(),
                           [](double a, double b) { return (a - b) / 2e-5; });
    return slope;
  }
  double roughness(std::vector<double> coefficients) const {
    reference::KnotField other = field_;
    other.coefficients = std::move(coefficients);
    return other.roughness({3, 2.5, 4}, problem.penalises_slope);
  }
  /// aᵀ R b
  double roughness_product(const std::vector<double>& a, const std::vector<double>& b) const {
    std::vector<double> sum(a.size());
    std::ranges::transform(a, b, sum.begin(), std::plus());
    return (roughness(sum) - roughness(a) - roughness(b)) / 2;
  }
  const std::vector<double>& coefficients() const { return field_.coefficients; }
  double points() const { return std::reduce(weights_.begin(), weights_.end()); }

 private:
  reference::CorrectedPoints corrected(const Change& change, double amount) const {
    reference::KnotField field = field_;
    for (size_t at = 0; at < change.coefficients.size(); ++at)
      field.coefficients[at] += amount * change.coefficients[at];
    std::vector<reference::DisplacedVolume> volumes;
    for (size_t n = 0; n < scans_.size(); ++n) {
      RigidParameters six{};
      for (size_t k = 0; k < 6 && n > 0 && !change.poses.empty(); ++k) six[k] = amount * change.poses[6 * (n - 1) + k];
      const Pose step = pose_from_step(six);
      volumes.push_back({problem.samples.subspan(n * grid_.voxels(), grid_.voxels()), step.matrix * poses_[n].matrix,
                         step.offset + poses_[n].offset, scans_[n].axis, scans_[n].readout});
    }
    const auto exact = [](const CentredGrid& of) {
      return reference::EpiGrid{{of.size.x, of.size.y, of.size.z}, {of.spacing.x, of.spacing.y, of.spacing.z}};
    };
    return reference::corrected_points(exact(grid_), exact(problem.points), field, volumes);
  }

  CentredGrid grid_{{19, 11, 5}, {3, 2.5, 4}};
  std::vector<float> samples_;
  std::vector<Encoding> scans_;
  FieldFit fit_;
  reference::KnotField field_;
  std::vector<Pose> poses_;
  std::vector<double> weights_;

 public:
  FieldProblem problem;
  std::unique_ptr<FieldEngine> engine;
  FieldCost cost;
};

template <typename A, typename B>
double product_of_all(const A& a, const B& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

std::vector<double> centred_noise(int64_t count, unsigned seed) {
  const std::vector<float> values = noise(count, seed);
  std::vector<double> centred(values.begin(), values.end());
  for (double& value : centred) value -= 0.5;
  return centred;
}

class FieldEngines : public OnBackend {
 protected:
  static void in_each_case(const std::function<void(const FieldCase&)>& check) {
    const auto scan = [](int axis, double readout) { return Encoding{.axis = axis, .readout = readout}; };
    check({backend(), {scan(1, 0.05), scan(1, -0.05)}, {.knot_mm = 3, .fwhm_mm = 0}, false});
    check({backend(), {scan(0, -0.04), scan(0, 0)}, {.knot_mm = 9, .fwhm_mm = 0, .estimates_movement = false}, true});
    check({backend(), {scan(2, 0.02), scan(0, 0.05), scan(1, -0.03)}, {.knot_mm = 8, .fwhm_mm = 0}, false});
  }
  static void expect_close(double found, double expected, double scale) { EXPECT_NEAR(found, expected, 1e-4 * scale); }
};

TEST_P(FieldEngines, EvaluateTheCostOfTheDefinition) {
  in_each_case([](const FieldCase& field) {
    const std::vector<double> residuals = field.residuals();
    EXPECT_NEAR(field.cost.mismatch / product_of_all(residuals, residuals), 1, 2e-5);
    EXPECT_NEAR(field.cost.points / field.points(), 1, 1e-5);
    EXPECT_LT(field.cost.points, field.problem.points.voxels() - 10);
    EXPECT_NEAR(field.cost.roughness / field.roughness(field.coefficients()), 1, 1e-5);
  });
}

TEST_P(FieldEngines, LineariseAsFiniteDifferencesDo) {
  in_each_case([](const FieldCase& field) {
    const FieldEquations equations = field.engine->linearise();
    const int64_t knots = field.problem.knots.voxels(), count = field.problem.pose_parameters();
    const auto length = [](const std::vector<double>& values) { return std::sqrt(product_of_all(values, values)); };
    const std::vector<double> residuals = field.residuals(), change = centred_noise(knots, 3);
    const std::vector<double> by_field = field.derivative({.coefficients = change});
    expect_close(product_of_all(equations.gradient, change), product_of_all(by_field, residuals),
                 length(by_field) * length(residuals) / 10);
    expect_close(product_of_all(equations.roughness_gradient, change),
                 field.roughness_product(field.coefficients(), change), field.roughness(change));
    // The diagonal only preconditions, and leaves out the products of different channels.
    const Int3 size = field.problem.knots.size;
    const int64_t middle = offset_of({size.x / 2, size.y / 2, size.z / 2}, size);
    std::vector<double> one_knot(knots);
    one_knot[middle] = 1;
    EXPECT_NEAR(equations.diagonal[middle] / std::pow(length(field.derivative({one_knot})), 2), 1, 0.35);
    if (count == 0) return;

    std::vector<double> move = centred_noise(count, 4);
    for (int64_t k = 0; k < count; ++k) move[k] *= k % 6 < 3 ? 1 : 0.05;
    const std::vector<double> by_pose = field.derivative({.poses = move});
    const std::vector<double> matrix = pose_matrix(field.problem, equations);
    double coupling = 0, curvature = 0;
    for (int64_t k = 0; k < count; ++k) {
      coupling += move[k] * product_of_all(change, std::span(equations.couplings).subspan(k * knots, knots));
      curvature += move[k] * product_of_all(move, std::span(matrix).subspan(k * count, count));
    }
    expect_close(product_of_all(equations.pose_gradient, move), product_of_all(by_pose, residuals),
                 length(by_pose) * length(residuals) / 10);
    expect_close(coupling, product_of_all(by_pose, by_field), length(by_pose) * length(by_field) / 10);
    expect_close(curvature, product_of_all(by_pose, by_pose), curvature);
  });
}

TEST_P(FieldEngines, NeverUnderrateTheCurvatureOfManyPoses) {
  std::vector<Encoding> scans(9, {.readout = 0.05});
  for (size_t n = 1; n < scans.size(); n += 2) scans[n].readout = -0.05;
  const FieldCase field(backend(), scans, {.knot_mm = 8, .fwhm_mm = 0}, false);
  const std::vector<double> matrix = pose_matrix(field.problem, field.engine->linearise());
  const int64_t count = field.problem.pose_parameters();
  for (const unsigned seed : {1, 2, 3}) {
    std::vector<double> move = centred_noise(count, seed);
    for (int64_t k = 0; k < count; ++k) move[k] *= k % 6 < 3 ? 1 : 0.05;
    const std::vector<double> by_pose = field.derivative({.poses = move});
    double curvature = 0;
    for (int64_t k = 0; k < count; ++k)
      curvature += move[k] * product_of_all(move, std::span(matrix).subspan(k * count, count));
    // Volumes of white noise have nothing in common, which is the worst case for the representatives.
    EXPECT_GT(curvature / product_of_all(by_pose, by_pose), 1 - 1e-4);
    EXPECT_LT(curvature / product_of_all(by_pose, by_pose), 1.15);
  }
}

TEST_P(FieldEngines, SolveTheGaussNewtonSystem) {
  in_each_case([](const FieldCase& field) {
    const FieldEquations equations = field.engine->linearise();
    const int64_t knots = field.problem.knots.voxels();
    FieldSystem system{
        .right_side = equations.gradient, .stiffness = 200, .damping = 2, .iterations = 400, .tolerance = 1e-6};
    for (const float diagonal : equations.diagonal) system.preconditioner.push_back(1 / (diagonal + 50));
    // Any matrix will do for the poses that leaves the system positive definite.
    const std::vector<double> matrix = pose_matrix(field.problem, equations);
    const size_t count = equations.pose_gradient.size();
    const auto inverse = [&](size_t k) { return 0.1 / matrix[k * count + k]; };
    system.solve_poses = [&](std::span<double> values) {
      for (size_t k = 0; k < count; ++k) values[k] *= inverse(k);
    };
    const std::vector<float> found = field.engine->solve(system);
    const std::vector<double> solution(found.begin(), found.end()), probe = centred_noise(knots, 6);
    const std::vector<double> by_solution = field.derivative({solution});
    for (const std::vector<double>& along : {probe, solution}) {
      double left = product_of_all(field.derivative({along}), by_solution) +
                    200 * field.roughness_product(along, solution) + 2 * product_of_all(along, solution);
      for (size_t k = 0; k < count; ++k) {
        const auto coupling = std::span(equations.couplings).subspan(k * knots, knots);
        left -= inverse(k) * product_of_all(along, coupling) * product_of_all(solution, coupling);
      }
      expect_close(left, product_of_all(along, system.right_side),
                   std::sqrt(product_of_all(along, along) * product_of_all(system.right_side, system.right_side)) / 10);
    }
  });
}

TWINVOX_ON_BOTH_BACKENDS(FieldEngines);

}  // namespace
}  // namespace twinvox::test
