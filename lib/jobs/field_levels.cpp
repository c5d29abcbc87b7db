#include "jobs/field_levels.h"

#include <numeric>

#include "core/error.h"
#include "io/topup_files.h"

namespace twinvox {
namespace {

Path field_estimate_path(const Workspace& workspace, int64_t levels) {
  return workspace.scratch(fmt::format("field-{}", levels));
}

const EpiWarp& most_displaced(const std::vector<EpiWarp>& warps) {
  return *std::ranges::max_element(warps, {}, [](const EpiWarp& warp) { return std::abs(warp.mm_per_hz); });
}

}  // namespace

std::optional<FieldEstimate> field_after(int64_t levels, const Workspace& workspace) {
  return read_field_estimate(field_estimate_path(workspace, levels));
}

void fit_field_levels(const EncodedVolumes& volumes, const TopupSettings& settings, Range levels, Backend& backend,
                      const Workspace& workspace, const Limits& limits, Monitor& monitor) {
  if (levels.empty()) return;
  const FieldFit fit(volumes, settings);
  FieldEstimate estimate = levels.begin == 0 ? fit.start() : field_after(levels.begin, workspace).value();
  for (int64_t level = levels.begin; level < levels.end; ++level) {
    const Stopwatch clock;
    fit.refine(settings.levels[level], backend.fields(), limits, estimate);
    monitor.add_seconds("field", clock.seconds());
    {
      const HostStage stage(monitor, "checkpoint");
      write_field_estimate(field_estimate_path(workspace, level + 1), estimate);
    }
    monitor.advance(1);
    monitor.finished({level, level + 1});
  }
}

void require_signal(const EncodedVolumes& volumes, const std::function<std::string(int64_t)>& name_of) {
  for (int64_t n = 0; n < std::ssize(volumes.scans); ++n) {
    const std::span<const float> volume = volumes.volume(n);
    if (std::reduce(volume.begin(), volume.end(), 0.0) > 1e-20 * std::ssize(volume)) continue;
    throw InputError("{} has no signal: its mean is zero or less. Give magnitude images, and leave out empty ones",
                     name_of(n));
  }
}

FieldResult::FieldResult(const EncodedVolumes& volumes, const FieldEstimate& estimate, Backend& backend,
                         const Limits& limits)
    : stored(stored_form(estimate.field, volumes.lattice.size)),
      hz(field_hz(stored, volumes.lattice.size)),
      warps(warps_of(estimate.to_reference, volumes.scans, volumes.lattice)),
      unwarper(volumes.lattice, hz, cubic_interpolator()),
      corrected(volumes.samples.size()),
      agreement_before(agreement(volumes)) {
  unwarper.unwarp(volumes.samples, warps, backend.dwi(), limits.memory.device, corrected);
  agreement_after = agreement({volumes.lattice, corrected, volumes.scans});
}

void FieldResult::report(Monitor& monitor) const {
  const auto [lowest, highest] = std::ranges::minmax(hz);
  monitor.note(fmt::format("Field: {:.0f} to {:.0f} Hz. The phase encodings correlate {:.3f} before and {:.3f} after",
                           lowest, highest, agreement_before, agreement_after));
  if (agreement_after < agreement_before - 0.005 || agreement_after < 0.8) {
    monitor.warn(fmt::format(
        "the corrected volumes still differ (correlation {:.2f}, from {:.2f}); check the direction of each one's "
        "phase encoding, and that all are b=0 images of one head",
        agreement_after, agreement_before));
  }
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
