#include "dwi/topup/unwarping.h"

#include "numerics/statistics.h"

namespace twinvox {

void Unwarper::unwarp(std::span<const float> samples, std::vector<EpiWarp> warps, DwiOperations& operations,
                      int64_t device_bytes, std::span<float> out) const {
  const SeriesView series{grid_, std::ssize(warps), samples, everywhere_, field_};
  const std::unique_ptr<SeriesEngine> engine = operations.open(series, device_bytes);
  const ReplacedSlices none;
  engine->correct({.warps = std::move(warps), .interpolator = interpolator_}, none);
  engine->read({0, series.volumes}, out);
}

std::vector<float> Unwarper::displacement_mm(const EpiWarp& warp) const {
  return transformed<float>(std::span(field_).first(grid_.voxels()), [&](float hz) { return warp.mm_per_hz * hz; });
}

std::vector<float> Unwarper::jacobian(const EpiWarp& warp) const {
  std::vector<float> spread(grid_.voxels());
  for (int64_t at = 0; at < grid_.voxels(); ++at) {
    spread[at] = 1 + warp.mm_per_hz * susceptibility_at(field_.data(), at, grid_, warp).slope;
  }
  return spread;
}

}  // namespace twinvox
