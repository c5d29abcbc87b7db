#include "registration/linear/register.h"

namespace twinvox::registration {
namespace {

Samples carried_mask(std::span<const float> mask, const Grid& from, const Grid& to, const Affine& back) {
  Samples placed(to.samples());
  const std::unique_ptr<Backend> host = host_backend();
  host->registration()
      .open_resampler({as_int3(from.size), mask, Interpolation::nearest})
      ->resample(grid_map(to, back, from), as_int3(to.size), placed.all());
  return placed;
}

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

RegisteredSeries::RegisteredSeries(std::string role, const Source& image, const Source* mask,
                                   std::optional<float> padding)
    : role_(std::move(role)), image_(image), mask_(mask), padding_(padding) {
  if (std::ranges::min(grid().size) < fewest_voxels) {
    throw InputError(
        "{} has {} voxels, and registration needs at least {} along each axis. Give a volume, or for a DICOM series "
        "its folder",
        image_.name(), to_text(grid().size), fewest_voxels);
  }
  if (has_mask() && mask_->volumes() > 1)
    throw InputError("the mask {} has {} volumes; give one", mask_->name(), mask_->volumes());
}

int64_t RegisteredSeries::host_bytes(double finest_mm) const {
  return 4 * grid().samples() + (mask_ ? 4 * (grid().samples() + mask_->grid().samples()) : 0) +
         pyramid_bytes(grid(), finest_mm, mask_ || padding_);
}

Samples RegisteredSeries::read_mask() const {
  const Samples stored(mask_->grid().samples());
  mask_->read_volume(0, stored.all());
  for (float& value : stored.all()) value = std::abs(value) > 0 ? 1 : 0;
  Samples placed = carried_mask(stored.all(), mask_->grid(), grid(), {});
  if (std::ranges::find(placed.all(), 1.0F) == placed.all().end()) {
    throw InputError("the mask {} is empty where {} lies; give one with non-zero voxels, in the space of the {} image",
                     mask_->name(), image_.name(), role_);
  }
  return placed;
}

Samples RegisteredSeries::mask_on(const Grid& other, const Affine& transform) const {
  return carried_mask(mask_values_.all(), grid(), other, transform);
}

Pyramid RegisteredSeries::pyramid(int64_t volume, double finest_mm, Metric metric, Samples& values,
                                  std::span<const float> borrowed_mask) {
  if (mask_ && mask_values_.empty()) mask_values_ = read_mask();
  if (std::ssize(values.all()) != grid().samples()) values = Samples(grid().samples());
  image_.read_volume(volume, values.all());
  const std::string name =
      image_.volumes() == 1 ? image_.name() : fmt::format("volume {} of {}", volume, image_.name());
  // Cutting each image's range apart from the other's would make equal values differ.
  return {{name, grid(), values.all(), mask_ ? mask_values_.all() : borrowed_mask, padding_},
          finest_mm,
          metric == Metric::squared_differences};
}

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
  findings.details.insert({{"volumes", volumes}, {"finest_voxel_mm", finest_mm_}});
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
    const Record record = context.store.require(fit_record(volume));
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
