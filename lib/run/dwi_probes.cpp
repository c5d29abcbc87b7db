#include "run/dwi_probes.h"

#include "dwi/estimation.h"
#include "dwi/head_phantom.h"
#include "dwi/level.h"
#include "dwi/predictor.h"

namespace twinvox {
namespace {

using Question = std::function<std::vector<float>(SeriesEngine&, const Study&, const Level&)>;

/// Asks an engine that has corrected a small series with its true parameters.
Probe probe(const char* operation, double tolerance, const Question& ask) {
  return {
      operation, tolerance, [=](Backend& backend) {
        const HeadPhantom phantom({.lattice = {{21, 26, 17}, {8, 8, 8}}, .directions = 4, .motion = 5, .field_hz = 30});
        const Study study(phantom.scans(), phantom.slice_groups(), {}, true);
        const std::vector<float> samples = phantom.series();
        const Level level(phantom.lattice(), samples, phantom.mask(), phantom.field_hz());
        const std::unique_ptr<SeriesEngine> engine = backend.dwi().open(level.view(), INT64_MAX);
        const Patches none;
        engine->correct({.warps = warps_of(phantom.placements(), study.scans, level.lattice())}, none);
        return ask(*engine, study, level);
      }};
}

/// The same with movement within volumes, a field that varies, and gaps filled from predictions.
Probe moving_probe(const char* operation, double tolerance, const Question& ask) {
  return {operation, tolerance, [=](Backend& backend) {
            const HeadPhantom phantom({.lattice = {{13, 16, 12}, {12, 12, 12}},
                                       .directions = 2,
                                       .motion = 5,
                                       .field_hz = 20,
                                       .within = 3,
                                       .field_change = 2});
            const Study study(phantom.scans(), phantom.slice_groups(),
                              {.within = {.order = 1}, .field_changes = {.is_modelled = true}}, true);
            const std::vector<float> samples = phantom.series();
            const Level level(phantom.lattice(), samples, phantom.mask(), phantom.field_hz());
            Monitor monitor;
            Estimation estimation(study, level, backend.dwi(), INT64_MAX, monitor);
            const Estimate truth{.placements = phantom.placements(),
                                 .strays = phantom.strays(),
                                 .field_changes = {phantom.field_changes()}};
            estimation.correct_fully(estimation.correction_for(truth), truth, truth.patches);
            return ask(estimation.engine(), study, level);
          }};
}

std::vector<float> compared_series(SeriesEngine& engine, const Study& /*study*/, const Level& /*level*/) {
  return engine.compare(10);
}

std::vector<float> working_series(SeriesEngine& engine, const Study& study, const Level& level) {
  std::vector<float> samples(level.view().samples.size());
  engine.read({0, study.volumes()}, samples);
  return samples;
}

}  // namespace

std::vector<Probe> dwi_probes() {
  return {probe("eddy: correct", 1e-5, working_series),
          probe("eddy: survey", 1e-5,
                [](SeriesEngine& engine, const Study& study, const Level& level) {
                  SeriesSurvey survey = engine.survey(study.pool_of, level.mask_voxels());
                  survey.means.insert(survey.means.end(), survey.samples.begin(), survey.samples.end());
                  return survey.means;
                }),
          probe("eddy: mix", 1e-5,
                [](SeriesEngine& engine, const Study& study, const Level& level) {
                  engine.mix(mean_weights(study));
                  return working_series(engine, study, level);
                }),
          probe("eddy: compare", 1e-3, compared_series),
          moving_probe("eddy: correct slice by slice", 1e-4, working_series),
          moving_probe("eddy: compare slice by slice", 1e-3, compared_series),
          probe("eddy: render", 1e-5, [](SeriesEngine& engine, const Study&, const Level&) {
            std::vector<float> slice = engine.render(std::array{SliceId{3, 8}}).begin()->second;
            for (float& value : slice) value = std::isnan(value) ? 0 : value;
            return slice;
          })};
}

}  // namespace twinvox
