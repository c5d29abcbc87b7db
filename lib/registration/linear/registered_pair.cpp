#include "registration/linear/registered_pair.h"

#include "registration/metric/field_of_view.h"
#include "registration/resample/resample.h"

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

void note_padding(const RegisteredSeries& series, const Pyramid& pyramid, Monitor& monitor) {
  const float padding = pyramid.statistics().padding;
  if (!series.padding() && !std::isnan(padding))
    monitor.note(fmt::format("Leaving out the voxels of {:g} in {} as padding", padding, series.image().name()));
  if (const std::optional<double> diameter = series.field_of_view_mm()) {
    monitor.note(fmt::format("Leaving out what lies beyond a field of view of {:.0f} mm in {}", *diameter,
                             series.image().name()));
  }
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
  if (looks_for_field_of_view_ && !padding_) field_of_view_mm_ = keep_field_of_view(grid(), values.all());
  const std::string name =
      image_.volumes() == 1 ? image_.name() : fmt::format("volume {} of {}", volume, image_.name());
  // Cutting each image's range apart from the other's would make equal values differ.
  return {{name, grid(), values.all(), mask_ ? mask_values_.all() : borrowed_mask, padding_},
          finest_mm,
          metric == Metric::squared_differences};
}

RegisteredPair::RegisteredPair(RegisteredSeries fixed, RegisteredSeries moving, const RegisterSettings& settings,
                               Findings& findings)
    : fixed_(std::move(fixed)),
      moving_(std::move(moving)),
      settings_(settings),
      finest_mm_(finest_voxel_mm(fixed_.grid(), moving_.grid())) {
  if (fixed_.image().volumes() > 1) {
    findings.note("Registering to the first of the {} volumes of {}", fixed_.image().volumes(), fixed_.image().name());
  }
  choose_start();
  findings.details.insert({{"volumes", moving_.image().volumes()}, {"finest_voxel_mm", finest_mm_}});
}

int64_t RegisteredPair::host_bytes() const {
  const int64_t borrowing = has_one_mask() ? (fixed_.has_mask() ? moving_ : fixed_).borrowing_bytes(finest_mm_) : 0;
  return fixed_.host_bytes(finest_mm_) + moving_.host_bytes(finest_mm_) + borrowing;
}

void RegisteredPair::choose_start() {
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

void RegisteredPair::load(int64_t volume) {
  if (moving_pyramid_ && loaded_volume_ == volume) return;
  const Metric metric = settings_.metric;
  // The fixed volume passes through the moving one's buffer, so that the two are not held at once.
  if (!fixed_pyramid_) fixed_pyramid_ = fixed_.pyramid(0, finest_mm_, metric, moving_values_);
  moving_pyramid_ = moving_.pyramid(volume, finest_mm_, metric, moving_values_);
  loaded_volume_ = volume;
}

// What a small mask covers fills only a few of the other image's bins, and similarity then favours a pose that
// spreads it over more. With the mask on both images, both are binned by their values within it.
bool RegisteredPair::refine_once(Fit& fit, const Context& context) {
  Settings settings = settings_;
  settings.search_degrees = 0;
  const bool fixed_lends = fixed_.has_mask();
  Samples fixed_values;
  try {
    Pyramid borrower = fixed_lends ? moving_.pyramid(loaded_volume_, finest_mm_, settings.metric, moving_values_,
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

void RegisteredPair::refine_within_mask(Fit& fit, const Context& context) {
  // Twice, since the first result may carry the mask a voxel astray.
  if (has_one_mask() && refine_once(fit, context)) refine_once(fit, context);
}

Affine RegisteredPair::start() const {
  return settings_.starts_centred ? shift_by(moving_pyramid_->unmasked_centre() - fixed_pyramid_->unmasked_centre())
                                  : start_;
}

Fit RegisteredPair::fit(const Context& context) {
  note_padding(fixed_, *fixed_pyramid_, context.monitor);
  note_padding(moving_, *moving_pyramid_, context.monitor);
  return register_pair(*fixed_pyramid_, *moving_pyramid_, start(), settings_, context.backend, context.limits,
                       context.monitor);
}

Overlay RegisteredPair::overlay(const Fit& fit) {
  Pyramid &fixed = *fixed_pyramid_, &moving = *moving_pyramid_;
  const bool moving_is_smaller = moving.statistics().cubic_mm < fixed.statistics().cubic_mm / 2;
  return {fixed.level(0), moving.level(0), start(), fit,
          moving_is_smaller ? inverse(fit.transform)(moving.centre()) : fixed.centre()};
}

Samples RegisteredPair::unload() {
  moving_pyramid_.reset();
  const Samples values = std::exchange(moving_values_, {});
  return moving_.field_of_view_mm() ? Samples() : values;
}

}  // namespace twinvox::registration
