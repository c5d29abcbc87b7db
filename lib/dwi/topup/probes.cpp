#include "dwi/probes.h"

#include "dwi/phantom/head_phantom.h"
#include "dwi/topup/field_fit.h"
#include "dwi/topup/field_step.h"

namespace twinvox {
namespace {

using FieldQuestion = std::function<std::vector<float>(FieldEngine&, const FieldProblem&, const FieldCost&)>;

/// Asks an engine that has compared a small reversed pair under a field and a pose that are both wrong.
Probe field_probe(const char* operation, double tolerance, const FieldQuestion& ask) {
  return {operation, tolerance, [=](Backend& backend) {
            const HeadPhantom phantom(
                {.grid = {{21, 26, 17}, {8, 8, 8}}, .directions = 1, .both_polarities = true, .field_hz = 30});
            const int64_t voxels = phantom.grid().voxels(), reversed = std::ssize(phantom.scans()) / 2;
            std::vector<float> samples(2 * voxels);
            phantom.acquire(0, std::span(samples).first(voxels));
            phantom.acquire(reversed, std::span(samples).last(voxels));
            const EncodedVolumes volumes{phantom.grid(), samples, {phantom.scans()[0], phantom.scans()[reversed]}};
            const FieldFit fit(volumes, {});
            const FieldProblem problem = fit.problem_for({.knot_mm = 16}, fit.start());
            std::vector<float> coefficients(problem.knots.voxels());
            for (size_t at = 0; at < coefficients.size(); ++at) coefficients[at] = static_cast<float>(at % 7);
            const std::array poses{Pose(), pose_from_eddy({1, 0, -1, 0.01, 0, 0.02})};
            const std::unique_ptr<FieldEngine> engine = open_field_engine(problem, backend);
            const FieldCost cost = engine->evaluate(coefficients, warps_of(poses, volumes.scans, volumes.grid));
            return ask(*engine, problem, cost);
          }};
}

}  // namespace

std::vector<Probe> topup_probes() {
  return {field_probe("topup: evaluate", 1e-5,
                      [](FieldEngine&, const FieldProblem&, const FieldCost& cost) {
                        return std::vector{static_cast<float>(cost.mismatch)};
                      }),
          field_probe(
              "topup: linearise", 1e-4,
              [](FieldEngine& engine, const FieldProblem&, const FieldCost&) { return engine.linearise().gradient; }),
          field_probe("topup: solve", 1e-3, [](FieldEngine& engine, const FieldProblem& problem, const FieldCost&) {
            const StepTerms terms{.stiffness = 1e4, .iterations = 8, .held_parameter = 1};
            return gauss_newton_step(engine, problem, engine.linearise(), terms).coefficients;
          })};
}

}  // namespace twinvox
