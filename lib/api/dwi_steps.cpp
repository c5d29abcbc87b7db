#include "api/acquisition.h"
#include "dwi/series_operations.h"

namespace twinvox::v1 {

struct StepResult::Values {
  Report report;
  std::map<std::string, Image> images;
};

namespace {

/// What denoise(), degibbs(), biasfield() and tensor() have opened.
struct OpenedStep {
  cli::SeriesOptions given;
  const SeriesSource *series = nullptr, *mask = nullptr;
  std::vector<twinvox::Encoding> scans;
  ImageSink sink;
};

Image copy_on(const twinvox::Grid& grid, std::span<float> samples) {
  return image_on(grid, std::ssize(samples) / grid.samples(), [&](const VolumeSink& sink) { sink(samples); });
}

/// `vectors` is null for a step that takes none.
StepResult run_step(const char* name, const Image& image, std::span<const double> b_values,
                    const std::span<const std::array<double, 3>>* vectors, const Options& options,
                    const RunOptions& run, const std::function<Operation&(Call&, const OpenedStep&)>& make) {
  Hidden::ValuesOf<StepResult> result;
  result.report = call(name, run, [&](Call& call) -> Operation& {
    OpenedStep step;
    call.parse(step.given.rows_of(name), Hidden::values_of(options));
    const auto& series = call.keep<JoinedVolumes>(call.source(image, "the series"));
    if (vectors != nullptr && vectors->size() != b_values.size())
      refuse("there are {} b-values and {} vectors; give one of each for each volume", b_values.size(),
             vectors->size());
    std::vector<Vec3> directions;
    for (size_t n = 0; vectors != nullptr && n < vectors->size(); ++n)
      directions.push_back({(*vectors)[n][0], (*vectors)[n][1], (*vectors)[n][2]});
    step.series = &series;
    step.mask = one_volume(call, step.given.mask).get();
    step.scans = scans_of(series, b_values, directions, call.findings);
    note_dependence(call, step.scans);
    step.sink = [&](const std::string& part, std::span<float> samples) {
      result.images[part] = copy_on(series.stored_grid(), samples);
    };
    return make(call, step);
  });
  return Hidden::made<StepResult>(std::move(result));
}

}  // namespace

Report StepResult::report() const { return Hidden::values_of(*this).report; }
std::map<std::string, Image> StepResult::images() const { return Hidden::values_of(*this).images; }

StepResult denoise(const Image& series, std::span<const double> b_values,
                   std::span<const std::array<double, 3>> vectors, const Options& options, const RunOptions& run) {
  return run_step(
      "denoise", series, b_values, &vectors, options, run, [](Call& call, const OpenedStep& step) -> Operation& {
        return call.keep<Denoise>(*step.series, step.scans, step.mask, one_volume(call, step.given.noise).get(),
                                  step.given.phase_axis, step.sink, call.findings);
      });
}

StepResult degibbs(const Image& image, const Options& options, const RunOptions& run) {
  return run_step("degibbs", image, {}, nullptr, options, run, [](Call& call, const OpenedStep& step) -> Operation& {
    return call.keep<RemoveRinging>(*step.series,
                                    RingingSettings{step.given.slice_axis.value_or(2), step.given.partial_axis},
                                    step.sink, call.findings);
  });
}

StepResult biasfield(const Image& image, std::span<const double> b_values, const Options& options,
                     const RunOptions& run) {
  return run_step(
      "biasfield", image, b_values, nullptr, options, run, [](Call& call, const OpenedStep& step) -> Operation& {
        call.computes_on_host = true;
        return call.keep<RemoveBias>(*step.series, step.scans, step.mask, step.given.bias, step.sink, call.findings);
      });
}

StepResult tensor(const Image& series, std::span<const double> b_values, std::span<const std::array<double, 3>> vectors,
                  const Options& options, const RunOptions& run) {
  return run_step("tensor", series, b_values, &vectors, options, run,
                  [](Call& call, const OpenedStep& step) -> Operation& {
                    return call.keep<FitTensors>(*step.series, step.scans, step.mask, step.given.highest_b, step.sink,
                                                 call.findings);
                  });
}

StepResult fieldmap(const Image& map, const Options& options, const Acquisition* series, const RunOptions& run) {
  Hidden::ValuesOf<StepResult> result;
  result.report = call("fieldmap", run, [&](Call& call) -> Operation& {
    call.computes_on_host = true;
    cli::FieldMapOptions given;
    call.parse(given.rows_with_mask(), Hidden::values_of(options));
    const auto image = std::make_shared<JoinedVolumes>(call.source(map, "the field map"));
    const auto& aligned = call.keep<AcquiredSeries>(
        series != nullptr ? open_series(call, {series, 1}, call.findings).front() : AcquiredSeries());
    const auto take = [&, image](const std::string& part, std::span<float> samples) {
      result.images[part] =
          copy_on((aligned.image && part == main_image ? *aligned.image : *image).stored_grid(), samples);
    };
    return call.keep<MakeFieldMap>(field_map_of(call, image, given), aligned.image.get(), aligned.scans, take,
                                   call.findings);
  });
  return Hidden::made<StepResult>(std::move(result));
}

}  // namespace twinvox::v1
