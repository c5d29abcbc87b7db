#include "dwi/topup/field_levels.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/error.h"
#include "numerics/statistics.h"

namespace twinvox {
namespace {

std::string field_record(int64_t levels) { return fmt::format("field-{}", levels); }

void each_array(auto& estimate, const auto& visit) {
  visit("knots", estimate.field.knots);
  visit("coefficients", estimate.field.coefficients);
  visit("poses", estimate.to_reference);
  visit("smoothness", estimate.smoothness);
}

const EpiWarp& most_displaced(const std::vector<EpiWarp>& warps) {
  return *std::ranges::max_element(warps, {}, [](const EpiWarp& warp) { return std::abs(warp.mm_per_hz); });
}

}  // namespace

TopupSettings scaled_to_image(TopupSettings settings, const CentredGrid& grid, Findings& findings) {
  // Fields of view and voxels of human scans. A small field of view with such voxels shows part of a human head.
  constexpr double narrowest_mm = 180, widest_mm = 400, usual_voxel_mm = 3;
  constexpr double usual_over_narrowest = 1.25, fewest_knots = 8;  // Fewer across the image describe no field.
  double extent = 0;
  for (int axis = 0; axis < 3; ++axis) extent = std::max<double>(extent, grid.size[axis] * grid.step(axis));
  const double voxel = std::min({grid.step(0), grid.step(1), grid.step(2)});
  const double scale = extent > widest_mm ? extent / narrowest_mm / usual_over_narrowest
                                          : std::min(std::max(extent / narrowest_mm, voxel / usual_voxel_mm), 1.0);
  if (scale == 1) return settings;
  if (!settings.is_for_humans) {
    const double finest = std::ranges::min(settings.levels, {}, &FieldLevel::knot_mm).knot_mm;
    const double least_blur = std::ranges::min(settings.levels, {}, &FieldLevel::fwhm_mm).fwhm_mm;
    if (std::max(finest, least_blur) > extent / fewest_knots) {
      findings.warn(
          "--warpres and --fwhm end at {:g} and {:g} mm, too coarse for a field of view of {:.3g} mm; lower them, or "
          "use b02b0.cnf, which is scaled to the image",
          finest, least_blur, extent);
    }
    return settings;
  }
  for (FieldLevel& level : settings.levels) {
    level.knot_mm *= scale;
    level.fwhm_mm *= scale;
    level.lambda *= settings.penalises_slope ? 1 / scale : scale;  // As the integrals of the two kinds of roughness go.
  }
  findings.corrects_first_release = true;
  findings.note("The field's schedule is scaled by {:.2g}, for a field of view of {:.3g} mm", scale, extent);
  return settings;
}

std::optional<FieldEstimate> field_after(int64_t levels, const Store& store) {
  const std::optional<Record> record = store.load(field_record(levels));
  std::optional<FieldEstimate> estimate;
  if (record) each_array(estimate.emplace(), [&](const char* name, auto& value) { record->get(name, value); });
  return estimate;
}

FieldEstimate field_of(const EncodedVolumes& volumes, int64_t levels, const Store& store) {
  FieldEstimate estimate = field_after(levels, store).value();
  if (estimate.to_reference.size() == volumes.scans.size()) return estimate;
  throw InputError("{} is from an earlier twinvox, which chose other b=0 volumes for the field; delete that folder",
                   store.name());
}

void fit_field_levels(const EncodedVolumes& volumes, const TopupSettings& settings, Range levels,
                      const Context& context) {
  if (levels.empty()) return;
  const FieldFit fit(volumes, settings);
  FieldEstimate estimate = levels.begin == 0 ? fit.start() : field_of(volumes, levels.begin, context.store);
  for (int64_t level = levels.begin; level < levels.end; ++level) {
    const Stopwatch clock;
    fit.refine(settings.levels[level], context.backend, context.limits, estimate);
    context.monitor.add_seconds("field", clock.seconds());
    {
      const HostStage stage(context.monitor, "checkpoint");
      Record record;
      each_array(estimate, [&](const char* name, const auto& value) { record.put(name, value); });
      context.store.save(field_record(level + 1), record);
    }
    context.monitor.advance(1);
    context.monitor.finished({level, level + 1});
  }
}

std::vector<float> unwarped_on_host(const EncodedVolumes& volumes, int64_t volume, std::span<const float> hz,
                                    const std::optional<EpiWarp>& warp) {
  const EpiWarp unmoved = warps_of(std::vector<Pose>(1), std::span(&volumes.scans[volume], 1), volumes.grid).front();
  std::vector<float> corrected(volumes.grid.voxels());
  Unwarper(volumes.grid, hz, cubic_interpolator())
      .unwarp(volumes.volume(volume), {warp.value_or(unmoved)}, host_backend()->dwi(), 0, corrected);
  return corrected;
}

void require_signal(std::span<const float> volume, const std::string& name) {
  if (total_of(volume) > 1e-20 * std::ssize(volume)) return;
  throw InputError("{} has no signal: its mean is zero or less. Give magnitude images, and leave out empty ones", name);
}

FieldResult::FieldResult(const EncodedVolumes& volumes, const FieldEstimate& estimate, const Context& context)
    : stored(stored_form(estimate.field, volumes.grid.size)),
      hz(field_hz(stored, volumes.grid.size)),
      warps(warps_of(estimate.to_reference, volumes.scans, volumes.grid)),
      unwarper(volumes.grid, hz, cubic_interpolator()),
      corrected(volumes.samples.size()),
      contrasting(first_contrasting(volumes.scans)) {
  unwarper.unwarp(volumes.samples, warps, context.backend.dwi(), context.limits.memory.device, corrected);
  const EncodedVolumes after{volumes.grid, corrected};
  for (int64_t n = 0; n < std::ssize(warps); ++n) {
    agreements.push_back({bright_correlation(volumes.volume(0), volumes.volume(n)),
                          bright_correlation(after.volume(0), after.volume(n))});
  }
  const EpiWarp& furthest = most_displaced(warps);
  displacement_mm = std::abs(furthest.mm_per_hz) * bright_deviation(hz, after.volume(0));
  displacement_voxels = displacement_mm / volumes.grid.step(furthest.axis);
}

std::string FieldResult::summary() const {
  return fmt::format(
      "The field displaces by {:.2g} mm RMS. The phase encodings correlate {:.3f} before and {:.3f} after",
      displacement_mm, agreements[contrasting].before, agreements[contrasting].after);
}

void FieldResult::check_size(Monitor& monitor) const {
  constexpr double negligible_voxels = 0.1;  // RMS. Volumes that are encoded alike give a field of about nothing.
  if (displacement_voxels > negligible_voxels) return;
  monitor.warn(
      "the field displaces by next to nothing, so the volumes may not be reversed after all, and distortion would "
      "stay. Check the sign of each phase encoding");
}

std::string FieldResult::displacements_text() const {
  // A stride that no usual row length shares a factor with.
  const size_t stride = hz.size() < 10000 ? 1 : 251;
  const float mm_per_hz = most_displaced(warps).mm_per_hz;
  std::string text;
  for (size_t at = 0; at < hz.size(); at += stride) text += fmt::format("{:.5f}\n", mm_per_hz * hz[at]);
  return text;
}

}  // namespace twinvox
