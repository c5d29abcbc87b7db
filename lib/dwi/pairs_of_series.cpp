#include "dwi/pairs_of_series.h"

#include "core/parallel.h"

namespace twinvox {

AveragePairs::AveragePairs(std::array<SeriesOfPair, 2> series, bool keeps_single, ImageSink sink, Findings& findings)
    : series_(std::move(series)), sink_(std::move(sink)) {
  const auto& [first, second] = series_;
  second.image->require_grid_of(*first.image);
  for (const SeriesOfPair& one : series_) {
    int64_t volumes = 0;
    for (const auto& [paired, all] : one.runs) volumes += paired <= all ? all : one.image->volumes() + 1;
    if (volumes != one.image->volumes()) {
      throw InputError(
          "{} does not describe the {} volumes of {}; each row must count a run's paired volumes, and then all of them",
          one.runs_name, one.image->volumes(), one.image->name());
    }
  }
  if (!std::ranges::equal(first.runs, second.runs, [](const auto& a, const auto& b) { return a[0] == b[0]; }))
    throw InputError("{} and {} differ in their first columns, which count the pairs of each run; make them agree",
                     first.runs_name, second.runs_name);

  std::array<int64_t, 2> start{};
  for (size_t run = 0; run < first.runs.size(); ++run) {
    const int64_t pairs = first.runs[run][0];
    for (int64_t k = 0; k < pairs; ++k) add({start[0] + k, start[1] + k});
    for (int64_t k = pairs; keeps_single && k < first.runs[run][1]; ++k) add({start[0] + k, -1});
    for (int64_t k = pairs; keeps_single && k < second.runs[run][1]; ++k) add({-1, start[1] + k});
    start = {start[0] + first.runs[run][1], start[1] + second.runs[run][1]};
  }
  if (sources_.empty())
    throw InputError("by {} no volume has a partner, so nothing is left; keep the single volumes", first.runs_name);
  findings.note("{} and {} volumes become {}", first.image->volumes(), second.image->volumes(), sources_.size());
  outline_ = {.least_host_bytes = 4 * (first.image->samples() + second.image->samples() +
                                       std::ssize(sources_) * first.image->grid().voxels()),
              .held_in_memory = "the three series"};
}

void AveragePairs::add(std::array<int64_t, 2> volumes) {
  // The head turns a little between the runs, and scanners' b-values differ with the polarity.
  constexpr double most_degrees = 20, most_b_share = 0.1;
  sources_.push_back(volumes);
  const auto scan_of = [&](int side) {
    return volumes[side] >= 0 ? series_[side].scans[volumes[side]] : series_[1 - side].scans[volumes[1 - side]];
  };
  const Encoding a = scan_of(0), b = scan_of(1);
  if (a.is_weighted() != b.is_weighted() ||
      (a.is_weighted() &&
       (std::abs(a.b / b.b - 1) > most_b_share || degrees(gradient_angle(a.gradient, b.gradient)) > most_degrees))) {
    throw InputError(
        "volume {} of {} (b={:g}) and volume {} of {} (b={:g}) are no pair: their gradients differ. Check the order of "
        "the runs, or keep all volumes apart",
        volumes[0], series_[0].image->name(), a.b, volumes[1], series_[1].image->name(), b.b);
  }
  const Vec3 sum = a.gradient + (dot(a.gradient, b.gradient) < 0 ? -1 : 1) * b.gradient;
  scans_.push_back({.b = (a.b + b.b) / 2, .gradient = norm(sum) > 0 ? normalised(sum) : sum});
}

void AveragePairs::compute(Range units, const Context& context) {
  const HostWork work(context.monitor);
  const SeriesSource& first = *series_[0].image;
  std::array<std::vector<float>, 2> samples;
  parallel_for(2, [&](int64_t side) { samples[side] = series_[side].image->read_like(first); });
  const int64_t voxels = first.grid().voxels();
  const PageBuffer result(std::ssize(sources_) * voxels);
  parallel_for(std::ssize(sources_), [&](int64_t n) {
    const float share = std::ranges::min(sources_[n]) < 0 ? 1 : 0.5F;
    for (int side = 0; side < 2; ++side) {
      for (int64_t at = 0; sources_[n][side] >= 0 && at < voxels; ++at)
        result.data()[n * voxels + at] += share * samples[side][sources_[n][side] * voxels + at];
    }
  });
  sink_(main_image, {result.data(), sources_.size() * voxels});
  context.monitor.advance(1);
  context.monitor.finished(units);
}

}  // namespace twinvox
