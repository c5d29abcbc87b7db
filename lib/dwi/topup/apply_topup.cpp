#include "dwi/topup/apply_topup.h"

#include "dwi/topup/restoration.h"

namespace twinvox {
namespace {

void check_restorable(const std::vector<DistortedSeries>& series, const std::string& table) {
  const auto scans = transformed<Encoding>(series, &DistortedSeries::scan);
  const auto [lowest, highest] = std::ranges::minmax(scans, {}, &Encoding::readout);
  const auto [first, last] = std::ranges::minmax(scans, {}, &Encoding::axis);
  if (lowest.readout < 0 && highest.readout > 0 && first.axis == last.axis) return;
  throw InputError(
      "least-squares restoration needs series of opposite phase encodings along one axis, and the rows of {} that "
      "--inindex names are not; add the reversed series, or pass --method=jac",
      table);
}

void average_into_first(const std::vector<std::span<float>>& parts) {
  for (size_t k = 1; k < parts.size(); ++k) {
    std::ranges::transform(parts[0], parts[k], parts[0].begin(),
                           [&](float mean, float value) { return mean + (value - mean) / (k + 1); });
  }
}

}  // namespace

ApplyTopup::ApplyTopup(std::vector<DistortedSeries> series, const std::string& table, GivenField field,
                       const ApplyTopupSettings& settings, OpenSink open_sink, Findings& findings)
    : series_(std::move(series)), field_(std::move(field)), settings_(settings), open_sink_(std::move(open_sink)) {
  for (const auto& [image, scan, pose] : series_) {
    image->require_grid_of(first());
    if (image->volumes() != volumes()) {
      throw InputError("{} has {} volumes and {} has {}; they are merged volume by volume, so correct them separately",
                       first().name(), volumes(), image->name(), image->volumes());
    }
    warps_.push_back(warps_of(std::array{rigid_inverse(pose)}, std::span(&scan, 1), grid()).front());
  }
  if (settings.restores) check_restorable(series_, table);
  outline_ = {.least_host_bytes = 4 * (std::ssize(series_) * volumes() + 2 * run_volumes() + 8) * grid().voxels(),
              .held_in_memory = "the series"};
  findings.details.insert({{"volumes", volumes()}, {"voxels", grid().voxels()}});
}

int64_t ApplyTopup::run_volumes() const {
  constexpr int64_t run_samples = int64_t{1} << 24;  // Bounds the working copies.
  return std::min(volumes(), divide_up(run_samples, grid().voxels()));
}

std::span<float> ApplyTopup::volumes_in(const PageBuffer& samples, int64_t series, Range run) const {
  return {samples.data() + (series * volumes() + run.begin) * grid().voxels(),
          static_cast<size_t>(run.size() * grid().voxels())};
}

void ApplyTopup::preload() {
  if (samples_) return;
  auto samples = std::make_unique<PageBuffer>(std::ssize(series_) * volumes() * grid().voxels());
  for (size_t k = 0; k < series_.size(); ++k) {
    const std::span own = volumes_in(*samples, k, {0, volumes()});
    series_[k].image->read(own);
    first().reorient(own);
  }
  samples_ = std::move(samples);
}

void ApplyTopup::compute(Range units, const Context& context) {
  Monitor& monitor = context.monitor;
  read_input(monitor);
  // The series are corrected in place, so another attempt must read them again.
  const std::unique_ptr<PageBuffer> samples = std::move(samples_);
  const Unwarper unwarper(grid(), field_.read_hz(),
                          settings_.interpolates_linearly ? linear_interpolator() : cubic_interpolator());
  const VolumeSink sink = open_sink_(monitor);
  for (const Range run : split({0, volumes()}, run_volumes())) {
    std::vector<std::span<float>> parts;
    for (size_t k = 0; k < series_.size(); ++k) {
      EpiWarp warp = warps_[k];
      if (settings_.restores) warp.mm_per_hz = 0;
      parts.push_back(volumes_in(*samples, k, run));
      unwarper.unwarp(parts[k], std::vector(run.size(), warp), context.backend.dwi(), context.limits.memory.device,
                      parts[k]);
    }
    const HostStage stage(monitor, "write");
    settings_.restores ? restore_into_first(parts, unwarper) : average_into_first(parts);
    sink(parts.front());
    monitor.advance(static_cast<double>(run.size()) / volumes());
  }
  monitor.finished(units);
}

void ApplyTopup::restore_into_first(const std::vector<std::span<float>>& parts, const Unwarper& unwarper) const {
  const int axis = series_.front().scan.axis;
  std::vector<std::vector<float>> displacements;
  std::vector<DistortedVolumes> recorded;
  for (size_t k = 0; k < parts.size(); ++k) {
    std::vector<float>& voxels = displacements.emplace_back(unwarper.displacement_mm(warps_[k]));
    for (float& displacement : voxels) displacement /= grid().step(axis);
    recorded.push_back({parts[k], voxels});
  }
  std::ranges::copy(restored(grid(), axis, recorded, usual_restoration_lambda), parts[0].begin());
}

}  // namespace twinvox
