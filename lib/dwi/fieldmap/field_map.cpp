#include "dwi/fieldmap/field_map.h"

#include <map>

#include "core/error.h"
#include "core/text.h"
#include "dwi/acquisition/given_field.h"
#include "dwi/acquisition/images.h"
#include "dwi/checks/input_checks.h"
#include "dwi/fieldmap/unwrapping.h"
#include "dwi/pipeline/brain_mask.h"
#include "numerics/statistics.h"

namespace twinvox {
namespace {

Interval range_of(std::span<const float> values) {
  Interval range;
  for (const float value : values) range.add(value);
  return range;
}

/// The noise around a head fills the whole circle, so the extremes tell the scale, though they are not its ends.
std::optional<Interval> usual_phase_scale(const Interval& seen, bool are_radians) {
  const auto fills = [&](const Interval& scale) {
    const double slack = scale.length() / 50, rounding = scale.length() / 1000;
    return seen.low > scale.low - rounding && seen.low < scale.low + slack && seen.high > scale.high - slack &&
           seen.high < scale.high + rounding;
  };
  if (seen.largest_size() < 2.01 * pi) {
    const bool is_in_turns = fills({-1, 1}) || fills({-0.5, 0.5}) || fills({0, 1});
    if (!are_radians && is_in_turns) return std::nullopt;
    return Interval{-pi, pi};
  }
  // Siemens' two, and the milliradians of Philips and GE.
  for (const Interval scale : {Interval{-4096, 4096}, Interval{0, 4096}, Interval{-1000 * pi, 1000 * pi}}) {
    if (fills(scale)) return scale;
  }
  return std::nullopt;
}

/// The share of the mask that lies next to a jump of this size.
double share_at_jumps(std::span<const float> values, const MeasuredField& field, double jump) {
  int64_t jumps = 0;
  for (int64_t at = 0; at < field.grid.voxels(); ++at) {
    bool is_at_jump = false;
    if (field.mask[at] == 0) continue;
    each_neighbour(at, field.grid.size, [&](int64_t next) {
      is_at_jump |= field.mask[next] != 0 && std::abs(values[next] - values[at]) > jump;
    });
    jumps += is_at_jump ? 1 : 0;
  }
  return static_cast<double>(jumps) / static_cast<double>(std::ranges::count(field.mask, 1));
}

std::vector<std::uint8_t> head_in(const MeasuredField& field, const std::string& name) {
  constexpr float tissue_share = 0.1F;  // Of the bright end. Below it the phase is mostly noise.
  std::vector<float> sorted = field.magnitude;
  const float level = tissue_share * quantile_of(sorted, 0.98);
  if (!(level > 0) || range_of(field.magnitude).low < -5 * level)
    throw InputError(
        "{} does not look like a magnitude image: it is empty, or has negative values; name the map's magnitude", name);
  return largest_part(transformed<std::uint8_t>(field.magnitude, [&](float value) { return value > level; }),
                      field.grid.size);
}

/// A scanner sets its frequency to that of the head, and shims most of it to within some 100 Hz.
void check_size(MeasuredField& field, std::optional<double> period_hz, const std::string& name) {
  constexpr double most_hz = 1500, most_period_hz = 5000, most_median_turns = 0.375;
  const auto inside = indices_where(field.grid.voxels(), [&](int64_t at) { return field.mask[at] != 0; });
  auto hz = transformed<double>(inside, [&](int64_t at) { return field.hz[at]; });
  const double middle = median(hz);
  for (double& value : hz) value = std::abs(value);
  if (const double high = quantile_of(hz, 0.9); !(high < most_hz) || std::abs(period_hz.value_or(0)) > most_period_hz)
    throw InputError("{} gives no field of a head: a tenth of it exceeds {:.3g} Hz. Check its units and its echo times",
                     name, high);
  if (!period_hz || std::abs(middle / *period_hz) < most_median_turns) return;
  field.warnings.push_back(
      fmt::format("the field of {} has a median of {:.0f} Hz, which is nearly half a turn of its phase. The scale may "
                  "have its zero elsewhere; check --phase-range",
                  name, middle));
}

}  // namespace

std::optional<double> hz_per(const std::string& units) {
  constexpr double proton_hz_per_tesla = 42.577478e6;
  const std::map<std::string, double> factors{{"hz", 1}, {"rad/s", 0.5 / pi}, {"t", proton_hz_per_tesla}};
  const auto factor = factors.find(lower_case(units));
  return factor == factors.end() ? std::nullopt : std::optional(factor->second);
}

void MeasuredField::tell(Monitor& monitor) const {
  for (const std::string& note : notes) monitor.note(note);
  for (const std::string& warning : warnings) monitor.warn(warning);
}

FieldMap::FieldMap(Image image, Image second, Image magnitude, Image mask, FieldMapSettings settings)
    : image_(std::move(image)),
      second_(std::move(second)),
      magnitude_(std::move(magnitude)),
      mask_(std::move(mask)),
      settings_(std::move(settings)) {
  const std::string& name = image_->name();
  if (!magnitude_) throw InputError("{} needs its magnitude image; give it with --magnitude", name);
  for (const Image& one : {image_, second_, magnitude_}) {
    if (!one) continue;
    one->require_grid_of(*image_, "Give the images of one field map");
    // Converters often put the magnitudes of both echoes in one file.
    if (one->volumes() > (one == magnitude_ ? 2 : 1))
      throw InputError("{} has {} volumes; give each image of a field map as a single volume", one->name(),
                       one->volumes());
  }
  if (mask_) check_mask(*mask_, *image_);
  const std::vector<double>&times = settings_.echo_times, &range = settings_.phase_range;
  if (!holds_phases()) {
    if (second_ || !range.empty())
      throw InputError("{} is a field in {}, not a phase; leave out --second-phase and --phase-range", name,
                       settings_.units);
    return;
  }
  if (const std::string units = lower_case(settings_.units); !units.empty() && units != "rad" && units != "arbitrary")
    throw InputError("the units of {} are '{}'; give Hz, rad/s or T for a field, and rad or arbitrary for a phase",
                     name, excerpt(units));
  if (times.size() != 2)
    throw InputError(
        "the echo times of {} are unknown; give both in seconds with --echo-times, or --units if it is a field already",
        name);
  constexpr double least_gap = 2.5e-4, most_gap = 0.2;
  if (const double gap = std::abs(times[1] - times[0]);
      gap < least_gap || gap > most_gap || (!second_ && times[1] < times[0]))
    throw InputError(
        "the echo times of {} are {:g} and {:g}; give them in seconds, the shorter first, and {:g} to {:g} apart", name,
        times[0], times[1], least_gap, most_gap);
  if (!range.empty() && (range.size() != 2 || range[0] == range[1]))
    throw InputError("--phase-range takes the two values that stand for -pi and pi, as in -4096,4096");
}

std::vector<float> FieldMap::read_phase(const SeriesSource& image, MeasuredField& field) const {
  std::vector<float> values = image.read_like(*image_);
  const Interval seen = range_of(values);
  const std::vector<double>& given = settings_.phase_range;
  const std::optional<Interval> scale =
      given.empty() ? usual_phase_scale(seen, lower_case(settings_.units) == "rad") : Interval{given[0], given[1]};
  if (!scale || seen.length() == 0) {
    throw InputError(
        "{} has values from {:g} to {:g}, which is no usual scale of a phase; give the values that stand for -pi and "
        "pi with --phase-range, or --units if it is a field already",
        image.name(), seen.low, seen.high);
  }
  if (!given.empty() && seen.length() > 1.01 * std::abs(scale->length())) {
    throw InputError("{} has values from {:g} to {:g}, which is more than the one turn of --phase-range; correct that",
                     image.name(), seen.low, seen.high);
  }
  field.notes.push_back(fmt::format("{}: {:g} to {:g} stand for -pi to pi", image.name(), scale->low, scale->high));
  for (float& value : values) value = static_cast<float>(2 * pi * (value - scale->low) / scale->length() - pi);
  return values;
}

/// Philips' maps are in Hz, and wrapped all the same.
std::optional<double> FieldMap::period_of_wrapped_field(const MeasuredField& field) const {
  const Interval seen = range_of(field.hz);
  if (std::abs(seen.low + seen.high) > seen.length() / 50 || share_at_jumps(field.hz, field, 0.8 * seen.length()) == 0)
    return std::nullopt;
  const std::vector<double>& times = settings_.echo_times;
  const double stated = times.size() == 2 ? 1 / std::abs(times[1] - times[0]) : 0;
  return std::abs(stated / seen.length() - 1) < 0.02 ? stated : seen.length();
}

MeasuredField FieldMap::measure() const {
  MeasuredField field{.grid = image_->grid(), .magnitude = magnitude_->read_like(*image_)};
  field.magnitude.resize(field.grid.voxels());
  field.mask = mask_ ? read_mask(*mask_, *image_) : head_in(field, magnitude_->name());
  std::optional<double> period_hz;
  if (holds_phases()) {
    period_hz = 1 / (settings_.echo_times[1] - settings_.echo_times[0]);
    field.phase = read_phase(*image_, field);
    if (second_) std::ranges::transform(read_phase(*second_, field), field.phase, field.phase.begin(), std::minus());
  } else {
    field.hz = image_->read_like(*image_);
    for (float& value : field.hz) value *= static_cast<float>(hz_per(settings_.units).value());
    period_hz = period_of_wrapped_field(field);
    if (period_hz) {
      field.notes.push_back(fmt::format("{}: wrapped every {:.1f} Hz, and unwrapped", image_->name(), *period_hz));
      field.phase =
          transformed<float>(field.hz, [&](float hz) { return static_cast<float>(2 * pi * hz / *period_hz); });
    }
  }
  if (period_hz) {
    unwrap(field.phase, field.magnitude, field.mask, field.grid.size);
    std::ranges::transform(field.phase, field.mask, field.phase.begin(), std::multiplies());
    field.hz =
        transformed<float>(field.phase, [&](float phase) { return static_cast<float>(phase * *period_hz / (2 * pi)); });
    // In a measured head it is about 1%.
    constexpr double most_at_jumps = 0.1;
    if (const double share = share_at_jumps(field.phase, field, pi); share > most_at_jumps) {
      field.warnings.push_back(
          fmt::format("{} does not unwrap: {:.0f}% of the head lies next to a jump. Check that it is a phase, its "
                      "scale, and the mask",
                      image_->name(), 100 * share));
    }
  }
  check_size(field, period_hz, image_->name());
  field.smooth = field.hz;
  clean_measured_field(field.smooth, field.grid, field.mask);
  for (size_t at = 0; at < field.hz.size(); ++at) field.hz[at] = field.mask[at] != 0 ? field.hz[at] : field.smooth[at];
  return field;
}

}  // namespace twinvox
