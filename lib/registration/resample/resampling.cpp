#include "registration/resample/resampling.h"

#include "backend/require_within.h"
#include "registration/resample/samples.h"

namespace twinvox::registration {

GridMap grid_map(const Grid& from, const Affine& transform, const Grid& to) {
  const Affine map = inverse(index_to_world(to)) * transform * index_to_world(from);
  for (const Vec3& corner : corners_of(from)) {
    if (!(norm(map(corner)) < 0x1p29))
      throw InputError(
          "the output's grid reaches over 2^29 voxels beyond the input; check their units, and the transform");
  }
  const auto exact = [](const Vec3& index) {
    const Vec3 scaled = std::exp2(ExactIndex::fraction_bits) * index;
    return ExactIndex{std::llround(scaled.x), std::llround(scaled.y), std::llround(scaled.z)};
  };
  return {exact(map.offset), {exact(map.matrix.column(0)), exact(map.matrix.column(1)), exact(map.matrix.column(2))}};
}

Memory resampling_memory(const ResampleSource& source, const Size3& size, bool is_gpu) {
  const int64_t plane = 4 * size[0] * size[1];
  if (!is_gpu) return {source.spline_bytes() + plane, 0};
  return {plane, std::max(source.spline_bytes(), 4 * source.size.product()) + plane};
}

void resample_planes(const ResampleSource& source, const GridMap& map, const Size3& size, Range planes,
                     Backend& backend, const Limits& limits, Monitor& monitor,
                     const std::function<void(Range, std::span<float>)>& use) {
  const Memory least = resampling_memory(source, size, backend.is_gpu());
  require_within(limits, least, "a volume and one plane of its result");
  if (backend.is_gpu() && source.spline_bytes() > max_gpu_spline_bytes) {
    throw BackendError({FaultKind::other, "planning", "on a GPU, spline interpolation takes at most 2 billion voxels",
                        "Use --backend cpu, or linear interpolation"});
  }
  const int64_t plane_samples = size[0] * size[1], plane_bytes = 4 * plane_samples;
  // Slabs large enough to keep the backend busy; and enough of them to resume from.
  constexpr int64_t slab_bytes = 32 * mebibyte, fewest_checkpoints = 8;
  int64_t step = std::min(planes.size(), 1 + std::min(slab_bytes, limits.memory.host - least.host) / plane_bytes);
  if (limits.frequent_checkpoints) step = std::min(step, divide_up(size[2], fewest_checkpoints));
  if (const int64_t fitting = 1 + (limits.memory.device - least.device) / plane_bytes;
      backend.is_gpu() && fitting < step) {
    step = fitting;
    monitor.shrank_to_fit_device();
  }
  Stopwatch clock;
  const std::unique_ptr<Resampler> resampler = backend.registration().open_resampler(source);
  const Samples slab(step * plane_samples);
  for (const Range part : split(planes, step)) {
    GridMap from_part = map;
    from_part.origin = map({0, 0, static_cast<int>(part.begin)});
    const std::span<float> samples = slab.all().first(part.size() * plane_samples);
    resampler->resample(from_part, as_int3({size[0], size[1], part.size()}), samples);
    monitor.add_seconds("resample", clock.seconds());
    use(part, samples);
    clock = {};
  }
}

}  // namespace twinvox::registration
