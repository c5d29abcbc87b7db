#include "dwi/eddy/quality.h"

#include <fmt/format.h>

#include "core/parallel.h"
#include "numerics/conversions.h"
#include "numerics/statistics.h"

namespace twinvox {

Quality::Quality(const EddyProblem& problem, const Level& level, const Estimate& estimate,
                 std::span<const float> contrast_maps)
    : shells(problem.shells), slices(level.grid().size.z), outliers(problem.volumes()) {
  const Moments mask = moments_of(level);
  const auto between = [&](int64_t a, int64_t b) {
    return rms_movement(mask, estimate.parameters[a].pose, estimate.parameters[b].pose);
  };
  for (int64_t n = 0; n < problem.volumes(); ++n) {
    absolute.push_back(between(n, problem.settings.reference));
    relative.push_back(between(n, std::max<int64_t>(n - 1, 0)));
  }
  for (int64_t k = 0; k < std::ssize(estimate.scores); ++k) outliers[k / slices] += estimate.scores[k].is_outlier;
  outlier_percent =
      percent_of_outliers(indices_where(problem.volumes(), [&](int64_t n) { return problem.scans[n].is_weighted(); }));

  if (contrast_maps.empty()) return;
  const std::span<const float> maps = contrast_maps.last(shells.size() * level.grid().voxels());
  contrasts.resize(shells.size());
  parallel_for(std::ssize(shells), [&](int64_t shell) {
    // With few volumes some voxels have almost no noise, and would rule a mean.
    auto inside =
        transformed<float>(level.mask_voxels(), [&](int64_t at) { return maps[shell * level.grid().voxels() + at]; });
    contrasts[shell] = {quantile_of(inside, 0.5), quantile_of(inside, 0.75) - quantile_of(inside, 0.25),
                        quantile_of(inside, 0.95)};
  });
}

double Quality::percent_of_outliers(std::span<const int64_t> volumes) const {
  double count = 0;
  for (const int64_t n : volumes) count += outliers[n];
  return 100 * count / std::max<double>(volumes.size() * slices, 1);
}

std::map<std::string, double> Quality::figures() const {
  std::map<std::string, double> named{
      {"mean_relative_movement_mm",
       std::accumulate(relative.begin(), relative.end(), 0.0) / static_cast<double>(relative.size())},
      {"largest_relative_movement_mm", std::ranges::max(relative)},
      {"outlier_percent", outlier_percent}};
  for (size_t k = 0; k < contrasts.size(); ++k) {
    // Rounded, so that the scans of a study share their columns.
    const std::string name =
        shells[k].is_weighted() ? fmt::format("cnr_b{}", 50 * std::lround(shells[k].b / 50)) : "snr_b0";
    if (contrasts[k].median > 0) named[name] = contrasts[k].median;
  }
  return named;
}

}  // namespace twinvox
