#include "dwi/series_operations.h"

#include "core/text.h"
#include "dwi/checks/gradient_axes.h"
#include "dwi/checks/input_checks.h"
#include "dwi/cleaning/denoising.h"
#include "dwi/fieldmap/placing.h"
#include "dwi/pipeline/brain_mask.h"
#include "numerics/statistics.h"

namespace twinvox {
namespace {

/// Empty if there are none.
std::vector<float> mean_of_volumes(std::span<const float> samples, const std::vector<Encoding>& scans, bool weighted) {
  const size_t voxels = samples.size() / scans.size();
  const auto volumes = indices_where(std::ssize(scans), [&](int64_t n) { return scans[n].is_weighted() == weighted; });
  std::vector<float> mean(volumes.empty() ? 0 : voxels);
  for (const int64_t n : volumes) {
    for (size_t at = 0; at < voxels; ++at) mean[at] += samples[n * voxels + at] / static_cast<float>(volumes.size());
  }
  return mean;
}

std::function<void(double)> advancing(Monitor& monitor) {
  return [&monitor](double share) { monitor.advance(share); };
}

}  // namespace

SeriesOperation::SeriesOperation(const SeriesSource& series, const SeriesSource* mask, ImageSink sink, double copies)
    : series_(series), mask_(mask), sink_(std::move(sink)) {
  constexpr int64_t working_volumes = 16;
  if (mask != nullptr) check_mask(*mask, series);
  outline_ = {.least_host_bytes = 4 * (std::llround(copies * static_cast<double>(series.samples())) +
                                       working_volumes * grid().voxels()),
              .held_in_memory = "the series and its working copies"};
}

void SeriesOperation::preload() {
  if (samples_) return;
  auto buffer = std::make_unique<PageBuffer>(series_.samples());
  const std::span<float> samples(buffer->data(), series_.samples());
  series_.read(samples);
  series_.reorient(samples);
  samples_ = std::move(buffer);
}

void SeriesOperation::compute(Range units, const Context& context) {
  read_input(context.monitor);
  // The work is done in place, so another attempt must read the series again.
  const std::unique_ptr<PageBuffer> buffer = std::move(samples_);
  process({buffer->data(), static_cast<size_t>(series_.samples())},
          mask_ != nullptr ? read_mask(*mask_, series_) : std::vector<std::uint8_t>(), context);
  context.monitor.finished(units);
}

void SeriesOperation::hand_over(const std::string& name, std::span<float> samples, Monitor& monitor) const {
  const HostStage stage(monitor, "write");
  sink_(name, samples);
}

Denoise::Denoise(const SeriesSource& series, const std::vector<Encoding>& scans, const SeriesSource* mask,
                 const SeriesSource* noise, std::optional<int> phase_axis, ImageSink sink, Findings& findings)
    : SeriesOperation(series, mask, std::move(sink), 1.5), noise_(noise), phase_axis_(phase_axis.value_or(1)) {
  check_denoising(series.name(), grid(), series.volumes());
  findings.details["volumes"] = series.volumes();
  if (noise != nullptr) {
    noise->require_grid_of(series);
    if (noise->volumes() != 1)
      throw InputError("{} has {} volumes; a map of the noise has one", noise->name(), noise->volumes());
  } else if (scans.empty()) {
    throw InputError(
        "the noise of {} cannot be measured without its gradients; put its .bval and .bvec beside the image, or give "
        "--noise",
        series.name());
  } else {
    model_.emplace(scans).require_freedom(series.name(), "give a map of it with --noise");
  }
}

void Denoise::process(std::span<float> samples, std::span<const std::uint8_t> mask, const Context& context) {
  Monitor& monitor = context.monitor;
  std::vector<std::uint8_t> within;
  std::vector<float> noise;
  {
    const HostStage stage(monitor, "noise_map");
    within = voxels_with_signal(samples, grid(), mask);
    noise = model_ ? model_->map_of(samples, grid(), within, phase_axis_) : noise_->read_like(series());
  }
  if (std::ranges::min(noise) < 0)
    throw InputError("{} has negative values; give the standard deviation of the noise", noise_->name());
  const double level = median_noise(noise, within);
  if (level == 0) {
    throw InputError(
        "{}, so there is nothing to remove; check the images and the mask",
        model_ ? series().name() + " shows no noise" : noise_->name() + " is zero wherever the series has signal");
  }
  monitor.note(fmt::format("The noise has a median of {:.4g} {}", level,
                           mask.empty() ? "over the whole image" : "within the mask"));
  denoise(samples, grid(), noise, within, context.backend, context.limits, monitor, advancing(monitor));
  hand_over(main_image, samples, monitor);
  hand_over("noise", noise, monitor);
}

RemoveRinging::RemoveRinging(const SeriesSource& series, const RingingSettings& settings, ImageSink sink,
                             Findings& findings)
    : SeriesOperation(series, nullptr, std::move(sink), 1.5), settings_(settings) {
  check_ringing(series.name(), grid(), settings);
  findings.details["volumes"] = series.volumes();
}

void RemoveRinging::process(std::span<float> samples, std::span<const std::uint8_t> /*mask*/, const Context& context) {
  remove_ringing(samples, grid(), settings_, context.backend, context.limits, advancing(context.monitor));
  hand_over(main_image, samples, context.monitor);
}

RemoveBias::RemoveBias(const SeriesSource& series, std::vector<Encoding> scans, const SeriesSource* mask,
                       const BiasSettings& settings, ImageSink sink, Findings& findings)
    : SeriesOperation(series, mask, std::move(sink), 1.5), scans_(std::move(scans)), settings_(settings) {
  if (scans_.empty() && series.volumes() > 1)
    throw InputError("{} has {} volumes, and which are at b=0 is unknown; put its .bval and .bvec beside the image",
                     series.name(), series.volumes());
  scans_.resize(series.volumes());
  if (std::ranges::all_of(scans_, &Encoding::is_weighted))
    throw InputError("{} has no b=0 volume (b up to {:g}) to find the field in; add one", series.name(),
                     max_unweighted_b);
  findings.details["volumes"] = series.volumes();
}

void RemoveBias::process(std::span<float> samples, std::span<const std::uint8_t> mask, const Context& context) {
  std::vector<float> field;
  {
    const HostStage stage(context.monitor, "bias_field");
    const std::vector<float> unweighted = mean_of_volumes(samples, scans_, false);
    std::vector<std::uint8_t> within(mask.begin(), mask.end());
    if (within.empty()) {
      const std::vector<float> weighted = mean_of_volumes(samples, scans_, true);
      within = weighted.empty() ? bright_voxels(grid(), unweighted) : brain_mask(grid(), unweighted, weighted);
      within.resize(grid().voxels());
    }
    field = bias_field_of(unweighted, grid(), within, settings_, series().name());
    context.monitor.note(bias_summary(field, within));
    remove_bias(samples, field);
  }
  context.monitor.advance(1);
  hand_over(main_image, samples, context.monitor);
  hand_over("bias", field, context.monitor);
}

FitTensors::FitTensors(const SeriesSource& series, std::vector<Encoding> scans, const SeriesSource* mask,
                       std::optional<double> highest_b, ImageSink sink, Findings& findings)
    : SeriesOperation(series, mask, std::move(sink), 2), scans_(std::move(scans)) {
  if (scans_.empty())
    throw InputError("the gradients of {} are unknown; put its .bval and .bvec beside the image", series.name());
  volumes_ = require_tensor_volumes(scans_, highest_b, series.name());
  findings.notes.push_back(describe_tensor_volumes(scans_, volumes_));
  findings.details["volumes"] = std::ssize(volumes_);
}

void FitTensors::process(std::span<float> samples, std::span<const std::uint8_t> mask, const Context& context) {
  Monitor& monitor = context.monitor;
  TensorFit fit(scans_, volumes_, grid(), voxels_with_signal(samples, grid(), mask));
  fit.add(samples);
  const TensorField field = fit.solve(context.backend, context.limits);
  if (field.tensors.empty())
    throw InputError("{} is zero{}; check the images", series().name(), mask.empty() ? "" : " within the mask");
  monitor.advance(1);
  const HostWork work(monitor);
  monitor.note(field.summary());
  if (10 * field.negative() > 9 * std::ssize(field.tensors))
    monitor.warn(fmt::format(
        "nearly all tensors of {} have a negative eigenvalue; check that its b-values belong to its volumes",
        series().name()));
  // The noise around a head has a high FA, and would hide the fibres.
  const std::vector<std::uint8_t> head =
      mask.empty() ? bright_voxels(grid(), samples.subspan(volumes_.front() * grid().voxels(), grid().voxels()))
                   : std::vector(mask.begin(), mask.end());
  if (const std::optional<std::string> warning = check_gradient_axes(field, head, series().name()))
    monitor.warn(*warning);
  for (const TensorMap& map : tensor_maps()) {
    std::vector<float> image = field.image(map, fsl_axes(series().stored_grid().direction));
    hand_over(map.name, image, monitor);
  }
}

MakeFieldMap::MakeFieldMap(FieldMap map, const SeriesSource* series, std::vector<Encoding> scans, ImageSink sink,
                           Findings& /*findings*/)
    : map_(std::move(map)), series_(series), scans_(std::move(scans)), sink_(std::move(sink)) {
  constexpr int64_t working_volumes = 32;
  outline_ = {.least_host_bytes = 4 * working_volumes * map_.image()->grid().voxels(), .held_in_memory = "the images"};
  if (series == nullptr) return;
  if (std::ranges::all_of(scans_, &Encoding::is_weighted))
    throw InputError("{} has no b=0 volume (b up to {:g}) to align the map with; add one", series->name(),
                     max_unweighted_b);
  to_map_ = series->pose_to(*map_.image());
  outline_.least_host_bytes += 4 * (series->samples() + working_volumes * series->grid().voxels());
}

void MakeFieldMap::compute(Range units, const Context& context) {
  Monitor& monitor = context.monitor;
  const HostWork work(monitor);
  MeasuredField field = map_.measure();
  if (series_ != nullptr) {
    const std::vector<float> samples = series_->read_like(*series_);
    const int64_t first = std::ranges::find_if_not(scans_, &Encoding::is_weighted) - scans_.begin();
    const CentredGrid& grid = series_->grid();
    const EncodedVolumes volume{
        grid, std::span(samples).subspan(first * grid.voxels(), grid.voxels()), {scans_[first]}};
    field.hz =
        place_field_map(field, to_map_, volume, {map_.image()->name(), series_->name()}, context.limits, monitor).hz;
  } else {
    field.tell(monitor);
  }
  sink_(main_image, field.hz);
  if (map_.holds_phases()) sink_("phase", field.phase);
  monitor.advance(1);
  monitor.finished(units);
}

}  // namespace twinvox
