#include "ct/preprocess/drift.h"

#include <numeric>

#include "core/error.h"
#include "core/parallel.h"
#include "core/quantile.h"

namespace twinvox::ct {
namespace {

/// For each view, the medians of short runs of pixels in a few rows.
std::vector<std::vector<float>> sample_runs(const Source& integrals) {
  constexpr int64_t most_rows = 9, most_runs = 128;
  const auto [width, height, views] = integrals.grid().size;
  const std::vector<Range> runs = split({0, width}, divide_up(width, most_runs));
  std::vector<std::vector<float>> samples(views);
  parallel_for(views, [&, width = width, height = height](int64_t view) {
    std::vector<float> line(width), run;
    for (const int64_t row : spread_over(height, most_rows)) {
      integrals.read(view, {row, row + 1}, line);
      for (const Range columns : runs) {
        run.assign(line.begin() + columns.begin, line.begin() + columns.end);
        samples[view].push_back(quantile_of(run, 0.5));
      }
    }
  });
  return samples;
}

}  // namespace

std::vector<float> find_drift(const Source& integrals, const std::string& name) {
  const std::vector<std::vector<float>> samples = sample_runs(integrals);
  // A run that never changes is saturated or masked, and shows nothing of the source.
  std::vector<size_t> live;
  std::vector<float> means;
  for (size_t run = 0; run < samples.front().size(); ++run) {
    const auto differs = [&](const std::vector<float>& view) { return view[run] != samples.front()[run]; };
    const auto add = [&](double sum, const std::vector<float>& view) { return sum + view[run]; };
    if (std::ranges::none_of(samples, differs)) continue;
    live.push_back(run);
    means.push_back(static_cast<float>(std::accumulate(samples.begin(), samples.end(), 0.0, add) /
                                       static_cast<double>(samples.size())));
  }
  std::vector<float> drift(samples.size());
  if (live.empty()) return drift;
  constexpr float air_range = 0.02F, most_air = 0.3F;  // Line integrals.
  std::vector<float> sorted = means;
  const float air = quantile_of(sorted, 0.02);
  if (!(air < most_air)) {
    throw InputError(
        "--drift needs pixels that see air in every view, and the clearest of {} have a line integral of {:.2g}. If "
        "those are air, give the open beam as --i0 or --flat; otherwise leave --drift out",
        name, air);
  }
  std::vector<float> levels;
  for (size_t view = 0; view < samples.size(); ++view) {
    levels.clear();
    for (size_t k = 0; k < live.size(); ++k)
      if (means[k] <= air + air_range) levels.push_back(samples[view][live[k]]);
    drift[view] = quantile_of(levels, 0.5);
  }
  return drift;
}

}  // namespace twinvox::ct
