#include "dwi/eddy/schedule.h"

#include <fmt/core.h>

#include <algorithm>

#include "dwi/checks/brightness_checks.h"

namespace twinvox {
namespace {

void begin_estimation(Estimation& estimation, Estimate& estimate) {
  const EddySettings& settings = estimation.problem().settings;
  Monitor& monitor = estimation.monitor();
  {
    const HostStage stage(monitor, "check");
    for (const std::string& warning : brightness_warnings(estimation.problem(), estimation.level()))
      monitor.warn(warning);
  }
  // The widths in users' scripts are for a human head.
  const double radius = estimation.level().radius();
  if (!settings.fwhm_mm.empty() && std::ranges::max(settings.fwhm_mm) > radius / 2) {
    monitor.warn(fmt::format("--fwhm of {:g} mm blurs away a brain that is only {:.2g} mm across; leave the option out",
                             std::ranges::max(settings.fwhm_mm), 2 * radius));
  }
  if (settings.search_coarsely) estimation.search(estimate);
}

void warn_if_unsettled(double moved_mm, const char* count_option, size_t iterations, const Estimation& estimation,
                       const Relaxation& relaxation) {
  if (moved_mm <= estimation.level().radius() / 70) return;
  // More iterations help only while the steps lead somewhere.
  constexpr size_t plenty = 15;
  const bool is_on_its_way = iterations < plenty && relaxation.persistence > -0.3;
  estimation.monitor().warn(fmt::format(
      "a volume still moved by {:.2g} mm in the last iteration; {}", moved_mm,
      is_on_its_way ? fmt::format("raise --{}, and check the mask", count_option)
                    : "the estimate does not settle, as when the field of view is small or the directions are few. "
                      "Check the mask, or fit fewer terms with --flm=linear --slm=linear"));
}

void tell_outliers(const Estimation& estimation, const Estimate& estimate) {
  const bool replaces = estimation.problem().settings.outliers.replace;
  Monitor& monitor = estimation.monitor();
  if (std::ranges::none_of(estimate.scores, [](const SliceScore& score) { return score.noise > 0; })) {
    const char* untested = "no slice was tested for outliers: only slices with --ol_nvox mask voxels are";
    return replaces ? monitor.warn(untested) : monitor.note(untested);
  }
  monitor.note(fmt::format("Outlier slices: {}{}", estimate.replaced_slices.size(),
                           estimate.replaced_slices.empty() ? ""
                           : replaces                       ? ", replaced"
                                                            : ", kept; --repol replaces them"));
}

}  // namespace

int64_t iteration_count(const EddySettings& settings) {
  return std::ssize(settings.fwhm_mm) + std::ssize(settings.within.fwhm_mm) + settings.field_changes.iterations;
}

void take_step(int64_t step, Estimation& estimation, Estimate& estimate) {
  const EddySettings& settings = estimation.problem().settings;
  const int64_t whole = std::ssize(settings.fwhm_mm), movement = whole + std::ssize(settings.within.fwhm_mm);
  if (step == 0) {
    begin_estimation(estimation, estimate);
  } else if (step <= whole) {
    const double moved_mm = estimation.iterate(settings.fwhm_mm[step - 1], estimate);
    if (step == movement) warn_if_unsettled(moved_mm, "niter", whole, estimation, estimate.relaxation);
  } else if (step <= movement) {
    const double moved_mm = estimation.iterate_within(step - whole - 1, estimate);
    if (step == movement) warn_if_unsettled(moved_mm, "s2v_niter", movement - whole, estimation, estimate.relaxation);
  } else if (step <= iteration_count(settings)) {
    estimation.iterate_field_changes(estimate);
  } else {
    estimation.conclude(estimate);
    tell_outliers(estimation, estimate);
  }
}

}  // namespace twinvox
