#include "registration/linear/register.h"

namespace twinvox::registration {
namespace {

constexpr int64_t max_registered_volumes = 10000;

std::string fit_record(int64_t volume) { return fmt::format("fit-{}", volume); }

}  // namespace

Register::Register(RegisteredSeries fixed, RegisteredSeries moving, const RegisterSettings& settings,
                   std::optional<ResampledSeries> resampled, OverlaySink overlay, Findings& findings)
    : pair_(std::move(fixed), std::move(moving), settings, findings),
      resampled_(std::move(resampled)),
      overlay_(std::move(overlay)) {
  const Source& series = pair_.moving().image();
  if (series.volumes() > max_registered_volumes) {
    throw InputError("{} has {} volumes, and the limit is {}; split it", series.name(), series.volumes(),
                     max_registered_volumes);
  }
  if (resampled_) resampled_->set_grid(pair_.fixed().grid());
  const int64_t resampling = resampled_ ? resampled_->host_bytes({}) - 4 * series.grid().samples() : 0;
  outline_ = {.units = series.volumes(),
              .share_granule = 1,
              .least_host_bytes = pair_.host_bytes() + resampling,
              .held_in_memory = "the two volumes and their pyramids"};
}

void Register::preload() {
  if (outline_.units == 1) pair_.load(0);
}

void Register::compute(Range units, const Context& context) {
  Monitor& monitor = context.monitor;
  for (int64_t volume = units.begin; volume < units.end; ++volume) {
    {
      const HostStage stage(monitor, "read");
      pair_.load(volume);
    }
    Fit fit = pair_.fit(context);
    pair_.refine_within_mask(fit, context);
    if (overlay_ && volume == 0) {
      const HostStage stage(monitor, "write");
      overlay_(pair_.overlay(fit));
    }
    Samples values = pair_.unload();
    if (resampled_) {
      resampled_->write(volume, resampled_->load(volume, std::move(values), pair_.moving().padding(), monitor),
                        fit.transform, {0, pair_.fixed().grid().size[2]}, context, [](Range) {});
    }
    Record record;
    each_array(fit, [&](const char* name, const auto& value) { record.put(name, value); });
    context.store.save(fit_record(volume), record);
    monitor.advance(1);
    monitor.finished({volume, volume + 1});
  }
}

void Register::finish(const Context& context) {
  for (int64_t volume = 0; volume < outline_.units; ++volume) {
    const Record record = context.store.require(fit_record(volume));
    each_array(fits_.emplace_back(), [&](const char* name, auto& value) { record.get(name, value); });
  }
  announce_fits(fits_, grid_centre(pair_.fixed().grid()), context.monitor);
}

bool Register::resume(const RangeSet& finished, const Store& store) {
  for (const Range range : finished.ranges()) {
    for (int64_t volume = range.begin; volume < range.end; ++volume) {
      if (!store.load(fit_record(volume))) return false;
    }
  }
  return true;
}

Box Register::written_by(Range units, const Sink& sink) const {
  const Size3& size = sink.grid().size;
  return planes_of(size, {units.begin * size[2], units.end * size[2]});
}

}  // namespace twinvox::registration
