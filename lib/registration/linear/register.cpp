#include "registration/linear/register.h"

#include "registration/linear/fit_texts.h"

namespace twinvox::registration {
namespace {

constexpr int64_t max_registered_volumes = 10000;

std::string fit_record(int64_t volume) { return fmt::format("fit-{}", volume); }

void each_array(auto& fit, const auto& visit) {
  visit("transform", fit.transform);
  visit("information", fit.information);
  visit("overlap", fit.overlap);
  visit("has_converged", fit.has_converged);
}

void note_padding(const RegisteredSeries& series, const Pyramid& pyramid, Monitor& monitor) {
  const float padding = pyramid.statistics().padding;
  if (!series.padding() && !std::isnan(padding))
    monitor.note(fmt::format("Leaving out the voxels of {:g} in {} as padding", padding, series.image().name()));
}

}  // namespace

Register::Register(RegisteredSeries fixed, RegisteredSeries moving, const RegisterSettings& settings,
                   std::optional<ResampledSeries> resampled, OverlaySink overlay, Findings& findings)
    : fixed_(std::move(fixed)),
      moving_(std::move(moving)),
      settings_(settings),
      resampled_(std::move(resampled)),
      overlay_(std::move(overlay)),
      finest_mm_(finest_voxel_mm(fixed_.grid(), moving_.grid())) {
  if (fixed_.image().volumes() > 1) {
    findings.note("Registering to the first of the {} volumes of {}", fixed_.image().volumes(), fixed_.image().name());
  }
  const int64_t volumes = moving_.image().volumes();
  if (volumes > max_registered_volumes) {
    throw InputError("{} has {} volumes, and the limit is {}; split it", moving_.image().name(), volumes,
                     max_registered_volumes);
  }
  choose_start();
  if (resampled_) resampled_->set_grid(fixed_.grid());

  const int64_t resampling = resampled_ ? resampled_->host_bytes() - 4 * moving_.grid().samples() : 0;
  const int64_t borrowing = has_one_mask() ? (fixed_.has_mask() ? moving_ : fixed_).borrowing_bytes(finest_mm_) : 0;
  outline_ = {
      .units = volumes,
      .share_granule = 1,
      .least_host_bytes = fixed_.host_bytes(finest_mm_) + moving_.host_bytes(finest_mm_) + borrowing + resampling,
      .held_in_memory = "the two volumes and their pyramids"};
  findings.details = {{"volumes", volumes}, {"finest_voxel_mm", finest_mm_}};
}

void Register::choose_start() {
  const Vec3 centre = grid_centre(fixed_.grid());
  start_ = settings_.initial.value_or(Affine());
  // A matrix that is rigid but for its few decimals must give a rigid result.
  if (settings_.initial && is_rotation(start_.matrix, 1e-4))
    start_ = about(centre, nearest_rotation(start_.matrix), start_(centre) - centre);
  if (settings_.starts_centred || overlaps(fixed_.grid(), start_, moving_.grid())) return;
  throw InputError(
      "{} and {} have no overlap{}: their centres are {:.0f} mm apart. To bring the centres together first, pass "
      "--initial centres",
      fixed_.image().name(), moving_.image().name(), settings_.initial ? " under the initial transform" : "",
      norm(start_(centre) - grid_centre(moving_.grid())));
}

void Register::preload() {
  if (outline_.units == 1) load(0);
}

void Register::load(int64_t volume) {
  if (moving_pyramid_ && loaded_volume_ == volume) return;
  const Metric metric = settings_.metric;
  // The fixed volume passes through the moving one's buffer, so that the two are not held at once.
  if (!fixed_pyramid_) fixed_pyramid_ = fixed_.pyramid(0, finest_mm_, metric, moving_values_);
  moving_pyramid_ = moving_.pyramid(volume, finest_mm_, metric, moving_values_);
  loaded_volume_ = volume;
}

// What a small mask covers fills only a few of the other image's bins, and similarity then favours a pose that
// spreads it over more. With the mask on both images, both are binned by their values within it.
bool Register::refine_within_mask(Fit& fit, int64_t volume, const Context& context) {
  Settings settings = settings_;
  settings.search_degrees = 0;
  const bool fixed_lends = fixed_.has_mask();
  Samples fixed_values;
  try {
    Pyramid borrower = fixed_lends ? moving_.pyramid(volume, finest_mm_, settings.metric, moving_values_,
                                                     fixed_.mask_on(moving_.grid(), inverse(fit.transform)).all())
                                   : fixed_.pyramid(0, finest_mm_, settings.metric, fixed_values,
                                                    moving_.mask_on(fixed_.grid(), fit.transform).all());
    const double overlap = fit.overlap;  // The two masks meet by construction.
    fit = register_pair(fixed_lends ? *fixed_pyramid_ : borrower, fixed_lends ? borrower : *moving_pyramid_,
                        fit.transform, settings, context.backend, context.limits, context.monitor);
    fit.overlap = overlap;
    return true;
  } catch (const InputError& error) {
    context.monitor.warn(fmt::format("the result could not be refined with the mask on both images: {}", error.what()));
    return false;
  }
}

Fit Register::fit_volume(int64_t volume, const Context& context) {
  Monitor& monitor = context.monitor;
  {
    const HostStage stage(monitor, "read");
    load(volume);
  }
  Pyramid &fixed = *fixed_pyramid_, &moving = *moving_pyramid_;
  note_padding(fixed_, fixed, monitor);
  note_padding(moving_, moving, monitor);
  const Affine start = settings_.starts_centred ? shift_by(moving.unmasked_centre() - fixed.unmasked_centre()) : start_;

  Fit fit = register_pair(fixed, moving, start, settings_, context.backend, context.limits, monitor);
  // Twice, since the first result may carry the mask a voxel astray.
  if (has_one_mask() && refine_within_mask(fit, volume, context)) refine_within_mask(fit, volume, context);

  if (overlay_ && volume == 0) {
    const HostStage stage(monitor, "write");
    const bool moving_is_smaller = moving.statistics().cubic_mm < fixed.statistics().cubic_mm / 2;
    overlay_(fixed.level(0), moving.level(0), start, fit.transform,
             moving_is_smaller ? inverse(fit.transform)(moving.centre()) : fixed.centre());
  }
  return fit;
}

void Register::compute(Range units, const Context& context) {
  for (int64_t volume = units.begin; volume < units.end; ++volume) {
    const Fit fit = fit_volume(volume, context);
    moving_pyramid_.reset();
    if (resampled_) {
      resampled_->write(volume, resampled_->load(volume, std::move(moving_values_), moving_.padding(), context.monitor),
                        fit.transform, {0, fixed_.grid().size[2]}, context, [](Range) {});
    }
    Record record;
    each_array(fit, [&](const char* name, const auto& value) { record.put(name, value); });
    context.store.save(fit_record(volume), record);
    context.monitor.advance(1);
    context.monitor.finished({volume, volume + 1});
  }
}

void Register::finish(const Context& context) {
  for (int64_t volume = 0; volume < outline_.units; ++volume) {
    const Record record = context.store.load(fit_record(volume)).value();
    each_array(fits_.emplace_back(), [&](const char* name, auto& value) { record.get(name, value); });
  }
  announce_fits(fits_, grid_centre(fixed_.grid()), context.monitor);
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
