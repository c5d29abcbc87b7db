#include "dwi/topup/unwarping.h"

#include "dwi/acquisition/images.h"

namespace twinvox {

Unwarper::Unwarper(const CentredGrid& grid, std::span<const float> hz, Interpolator interpolator)
    : grid_(grid), interpolator_(interpolator), field_(with_gradient(hz, grid)), everywhere_(hz.size()) {}

void Unwarper::unwarp(std::span<const float> samples, std::vector<EpiWarp> warps, DwiOperations& operations,
                      int64_t device_bytes, std::span<float> out) const {
  const SeriesView series{grid_, std::ssize(warps), samples, everywhere_, field_};
  const std::unique_ptr<SeriesEngine> engine = operations.open(series, device_bytes);
  const ReplacedSlices none;
  engine->correct({.warps = std::move(warps), .interpolator = interpolator_}, none);
  engine->read({0, series.volumes}, out);
}

std::vector<float> Unwarper::displacement_mm(const EpiWarp& warp) const {
  std::vector<float> mm(grid_.voxels());
  for (int64_t at = 0; at < grid_.voxels(); ++at) mm[at] = warp.mm_per_hz * field_[at];
  return mm;
}

std::vector<float> Unwarper::jacobian(const EpiWarp& warp) const {
  std::vector<float> spread(grid_.voxels());
  for (int64_t at = 0; at < grid_.voxels(); ++at) {
    spread[at] = 1 + warp.mm_per_hz * susceptibility_at(field_.data(), at, grid_, warp).slope;
  }
  return spread;
}

}  // namespace twinvox
