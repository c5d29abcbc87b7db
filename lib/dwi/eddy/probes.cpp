#include "dwi/probes.h"

#include "dwi/eddy/estimation.h"
#include "dwi/eddy/level.h"
#include "dwi/eddy/predictor.h"
#include "dwi/phantom/head_phantom.h"

namespace twinvox {
namespace {

using Question = std::function<std::vector<float>(SeriesEngine&, const EddyProblem&, const Level&)>;

/// Asks an engine that has corrected a small series with its true parameters.
Probe probe(const char* operation, double tolerance, const Question& ask) {
  return {
      operation, tolerance, [=](Backend& backend) {
        const HeadPhantom phantom({.grid = {{21, 26, 17}, {8, 8, 8}}, .directions = 4, .motion = 5, .field_hz = 30});
        const EddyProblem problem(phantom.scans(), phantom.slice_groups(), {}, true);
        const std::vector<float> samples = phantom.series();
        const Level level(phantom.grid(), samples, phantom.mask(), phantom.field_hz());
        const std::unique_ptr<SeriesEngine> engine = backend.dwi().open(level.view(), INT64_MAX);
        const ReplacedSlices none;
        engine->correct({.warps = warps_of(phantom.parameters(), problem.scans, level.grid())}, none);
        return ask(*engine, problem, level);
      }};
}

/// The same with movement within volumes, a field that varies, and gaps filled from predictions.
Probe moving_probe(const char* operation, double tolerance, const Question& ask) {
  return {operation, tolerance, [=](Backend& backend) {
            const HeadPhantom phantom({.grid = {{13, 16, 12}, {12, 12, 12}},
                                       .directions = 2,
                                       .motion = 5,
                                       .field_hz = 20,
                                       .within = 3,
                                       .field_change = 2});
            const EddyProblem problem(phantom.scans(), phantom.slice_groups(),
                                      {.within = {.order = 1}, .field_changes = {.is_modelled = true}}, true);
            const std::vector<float> samples = phantom.series();
            const Level level(phantom.grid(), samples, phantom.mask(), phantom.field_hz());
            Monitor monitor;
            Estimation estimation(problem, level, backend.dwi(), INT64_MAX, monitor);
            const Estimate truth{.parameters = phantom.parameters(),
                                 .excitation_offsets = phantom.excitation_offsets(),
                                 .field_changes = {phantom.field_changes()}};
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

}  // namespace

std::vector<Probe> eddy_probes() {
  return {probe("eddy: correct", 1e-5, working_series),
          probe("eddy: survey", 1e-5,
                [](SeriesEngine& engine, const EddyProblem& problem, const Level& level) {
                  GroupMeans group_means = engine.group_means(problem.merged_shell_of, level.mask_voxels());
                  group_means.means.insert(group_means.means.end(), group_means.samples.begin(),
                                           group_means.samples.end());
                  return group_means.means;
                }),
          probe("eddy: mix", 1e-5,
                [](SeriesEngine& engine, const EddyProblem& problem, const Level& level) {
                  engine.mix(mean_weights(problem));
                  return working_series(engine, problem, level);
                }),
          probe("eddy: compare", 1e-3, compared_series),
          moving_probe("eddy: correct slice by slice", 1e-4, working_series),
          moving_probe("eddy: compare slice by slice", 1e-3, compared_series),
          probe("eddy: render", 1e-5, [](SeriesEngine& engine, const EddyProblem&, const Level&) {
            std::vector<float> slice = engine.render(std::array{SliceId{3, 8}}).begin()->second;
            for (float& value : slice) value = std::isnan(value) ? 0 : value;
            return slice;
          })};
}

}  // namespace twinvox
