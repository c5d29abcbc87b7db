#include "dwi/topup/field_levels.h"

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
  if (displacement_voxels > 0.1) return;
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
