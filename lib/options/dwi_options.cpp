#include "options/dwi_options.h"

#include "core/text.h"

namespace twinvox::cli {
namespace {

std::vector<Option> as_added_later(std::vector<Option> rows) {
  for (Option& row : rows) row.traits |= added_later;
  return rows;
}

/// A sign may follow, as in a sidecar.
Binding image_axis(std::optional<int>& axis) {
  return parsed(axis, [](const Value& value) {
    if (const std::optional<PhaseDirection> direction = parse_phase_direction(value.text)) return direction->axis;
    throw InputError("--{}: '{}' is no image axis; give i, j or k", value.name, excerpt(value.text));
  });
}

}  // namespace

PhaseDirection phase_direction_from(std::string_view word) {
  if (const std::optional<PhaseDirection> direction = parse_phase_direction(word)) return *direction;
  throw InputError("--pe: '{}' is no image axis; give i, j or k, with - if reversed. In axial scans AP is usually j-",
                   excerpt(word));
}

std::vector<Option> FieldMapOptions::rows_with_mask() {
  return {
      {"--magnitude IMAGE", "The map's magnitude (default the _magnitude1, _magnitude or _e1 beside it)",
       input(magnitude)},
      {"--second-phase IMAGE",
       "The later of two phases (default the _phase2 beside a _phase1, or the _e2_ph beside an _e1_ph)", input(second)},
      {"--echo-times A,B", "Of the two echoes, in seconds (default from the sidecars)",
       numbers(settings.echo_times, 2, {0, 1}), takes_fractions},
      {"--phase-range LOW,HIGH", "The values that stand for -pi and pi (default whichever usual scale the values fill)",
       numbers(settings.phase_range, 2, {-1e12, 1e12})},
      {"--units UNITS",
       "Hz, rad/s or T if the map is a field already, and rad or arbitrary for a phase (default from its sidecar)",
       text(settings.units)},
      {"--mask IMAGE", "Where the phase can be trusted (default made from the magnitude)", input(mask), not_empty}};
}

std::vector<Option> FieldMapOptions::rows_for_dwi() {
  std::vector<Option> all = without(rows_with_mask(), {"mask"});
  all.insert(all.begin(), {"--fieldmap IMAGE",
                           "A gradient-echo field map, in place of a reversed series: a phase difference, the first of "
                           "two phases, or a field. It is unwrapped, and aligned with the series",
                           input(image), not_empty});
  return as_added_later(all);
}

void FieldMapOptions::check_for_dwi(bool is_field_given) const {
  if (!image.empty() && is_field_given)
    throw InputError("--fieldmap and --field-in both give the field; leave one out");
  if (image.empty() && !(second.empty() && magnitude.empty() && settings.echo_times.empty() &&
                         settings.phase_range.empty() && settings.units.empty()))
    throw InputError(
        "--magnitude, --second-phase, --echo-times, --phase-range and --units describe a field map; name it with "
        "--fieldmap");
}

std::vector<Option> FurtherStepOptions::rows() {
  const auto steps_from = [](const Value& value) {
    return transformed<size_t>(words(value.text, ", "), [&](std::string_view word) {
      return Value{value.name, std::string(word)}.choice({"denoise", "degibbs", "biasfield", "tensor"});
    });
  };
  return as_added_later(
      {{"--full", "Also denoise, remove Gibbs ringing and the bias field, and fit tensors", turns_on(is_full)},
       {"--skip LIST", "Leave these out of --full: any of denoise, degibbs, biasfield and tensor",
        parsed(skipped, steps_from)},
       {"--anat IMAGE", "Align the result with this anatomical image, and give it that image's axes and field of view",
        input(anatomy), not_empty},
       {"--voxel MM", "The size of the result's voxels (default with --anat, the series' shortest side)",
        number(voxel_mm, {1e-3, 1e3})}});
}

FurtherSteps FurtherStepOptions::steps(const SeriesSource* opened_anatomy) const {
  if (!is_full && !skipped.empty()) throw InputError("--skip leaves steps out of --full; add that, or leave it out");
  const auto runs = [&](size_t step) { return is_full && std::ranges::count(skipped, step) == 0; };
  return {runs(0), runs(1), runs(2), runs(3), opened_anatomy, voxel_mm};
}

std::vector<Option> SeriesOptions::rows_of(std::string_view command) {
  if (command == "denoise") {
    return {
        {"--mask IMAGE", "Only these voxels change, which saves time (default all)", input(mask), not_empty},
        {"--noise IMAGE", "The standard deviation of the noise in each voxel (default measured in the series)",
         input(noise), not_empty},
        {"--pe AXIS", "The phase-encoding axis, across which the noise is measured (default from the sidecar, or j)",
         image_axis(phase_axis)}};
  }
  if (command == "degibbs") {
    return {
        {"--slice-axis AXIS", "The axis across the slices: i, j or k (default from the sidecar or the header, or k)",
         image_axis(slice_axis)},
        {"--partial-fourier AXIS",
         "Also remove the wider ringing of zero-filled 6/8 partial Fourier along this axis, which blurs a little",
         image_axis(partial_axis)}};
  }
  if (command == "biasfield") {
    return {
        {"--mask IMAGE", "The tissue that shows the field (default made from the images)", input(mask), not_empty},
        {"--levels N", "The spline has one span over the mask, and each further level halves the spans (default {})",
         integer(bias.levels, {1, 6})}};
  }
  return {{"--mask IMAGE", "The voxels to fit (default all)", input(mask), not_empty},
          {"--max-b B", "Fit the shells up to this b-value (default 1500, or the lowest that determine a tensor)",
           number(highest_b, {max_unweighted_b, 1e6})}};
}

}  // namespace twinvox::cli
