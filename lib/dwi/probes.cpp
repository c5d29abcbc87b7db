#include "dwi/probes.h"

#include "dwi/cleaning/denoising.h"
#include "dwi/cleaning/ringing.h"
#include "dwi/eddy/estimation.h"
#include "dwi/maps/tensor.h"
#include "dwi/phantom/head_phantom.h"
#include "dwi/topup/field_fit.h"
#include "dwi/topup/field_step.h"

namespace twinvox {
namespace {

using Question = std::function<std::vector<float>(SeriesEngine&, const EddyProblem&, const Level&)>;

/// Asks an engine that has corrected a small series with its true parameters.
Probe probe(const char* operation, double tolerance, const HeadPhantomSettings& head, const Question& ask) {
  return {operation, tolerance, [=](Backend& backend) {
            const HeadPhantom phantom(head);
            const bool moves = head.within != 0;
            const EddyProblem problem(phantom.scans(), phantom.slice_groups(),
                                      {.within = {.order = moves ? 1 : 0}, .field_changes = {.is_modelled = moves}},
                                      true);
            const std::vector<float> samples = phantom.series();
            const Level level(phantom.grid(), samples, phantom.mask(), phantom.field_hz());
            Monitor monitor;
            Estimation estimation(problem, level, backend.dwi(), INT64_MAX, monitor);
            Estimate truth{.parameters = phantom.parameters(), .excitation_offsets = phantom.excitation_offsets()};
            if (moves) truth.field_changes.hz_per_degree = phantom.field_changes();
            estimation.correct_fully(estimation.correction_for(truth), truth, truth.replaced_slices);
            return ask(estimation.engine(), problem, level);
          }};
}

std::vector<float> compared_series(SeriesEngine& engine, const EddyProblem& /*problem*/, const Level& /*level*/) {
  return engine.compare(10);
}

std::vector<float> working_series(SeriesEngine& engine, const EddyProblem& problem, const Level& level) {
  std::vector<float> samples(level.view().samples.size());
  engine.read({0, problem.volumes()}, samples);
  return samples;
}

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

/// Changes the samples of a small series, or puts others in their place.
Probe step_probe(const char* operation, double tolerance,
                 const std::function<void(std::vector<float>&, const HeadPhantom&, Backend&)>& step) {
  return {operation, tolerance, [=](Backend& backend) {
            const HeadPhantom phantom({.grid = {{13, 16, 12}, {12, 12, 12}}, .shells = {1000}, .directions = 10});
            std::vector<float> samples = phantom.series();
            step(samples, phantom, backend);
            return samples;
          }};
}

void denoise_phantom(std::vector<float>& samples, const HeadPhantom& phantom, Backend& backend) {
  Monitor monitor;
  denoise(samples, phantom.grid(), std::vector<float>(phantom.grid().voxels(), 25), phantom.mask(), backend, {},
          monitor, [](double) {});
}

void unring_phantom(std::vector<float>& samples, const HeadPhantom& phantom, Backend& backend) {
  remove_ringing(samples, phantom.grid(), {}, backend, {}, [](double) {});
}

void fit_phantom(std::vector<float>& samples, const HeadPhantom& phantom, Backend& backend) {
  TensorFit fit(phantom.scans(), tensor_volumes(phantom.scans()), phantom.grid(), phantom.mask());
  fit.add(samples);
  samples = fit.solve(backend, {}).image(tensor_maps().front(), {});
}

}  // namespace

std::vector<Probe> dwi_probes() {
  const HeadPhantomSettings still_head{.grid = {{21, 26, 17}, {8, 8, 8}}, .directions = 4, .motion = 5, .field_hz = 30};
  // With movement within volumes, a field that varies, and gaps that are filled from predictions.
  const HeadPhantomSettings moving_head{.grid = {{13, 16, 12}, {12, 12, 12}},
                                        .directions = 2,
                                        .motion = 5,
                                        .field_hz = 20,
                                        .within = 3,
                                        .field_change = 2};
  return {probe("eddy: correct", 1e-5, still_head, working_series),
          probe("eddy: survey", 1e-5, still_head,
                [](SeriesEngine& engine, const EddyProblem& problem, const Level& level) {
                  auto [means, samples] = engine.group_means(problem.merged_shell_of, level.mask_voxels());
                  means.insert(means.end(), samples.begin(), samples.end());
                  return means;
                }),
          probe("eddy: mix", 1e-5, still_head,
                [](SeriesEngine& engine, const EddyProblem& problem, const Level& level) {
                  engine.mix(mean_weights(problem));
                  return working_series(engine, problem, level);
                }),
          probe("eddy: compare", 1e-3, still_head, compared_series),
          probe("eddy: correct slice by slice", 1e-4, moving_head, working_series),
          probe("eddy: compare slice by slice", 1e-3, moving_head, compared_series),
          probe("eddy: render", 1e-5, still_head,
                [](SeriesEngine& engine, const EddyProblem&, const Level&) {
                  std::vector<float> slice = engine.render(std::array{SliceId{3, 8}}).begin()->second;
                  for (float& value : slice) value = std::isnan(value) ? 0 : value;
                  return slice;
                }),
          step_probe("denoise", 1e-4, denoise_phantom),
          step_probe("degibbs", 1e-3, unring_phantom),
          step_probe("tensor", 1e-5, fit_phantom),
          field_probe("topup: evaluate", 1e-5,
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
