#include "ct/iterative/start_volume.h"

#include "core/parallel.h"
#include "ct/fdk/reconstruct.h"
#include "ct/geometry/field_of_view.h"

namespace twinvox::ct {

bool start_from_fdk(const Geometry& geometry, const Source& views, const Grid& volume, bool is_truncated,
                    const Context& context, std::span<float> voxels) {
  // Fine detail converges last, so the start should have little noise and few streaks, rather than the sharpest edges.
  const double pixel = views.grid().spacing.x / geometry.magnification();
  const double voxel = smallest_spacing(volume);
  const double cut = std::min(1.0, pixel / voxel);
  const RampOptions ramp{.pad = is_truncated ? 0.5 : 0, .hann = cut, .hann_y = views.grid().size[1] > 2 ? cut : 0};
  std::optional<FdkProblem> problem;
  std::optional<SeenRegion> seen;
  try {
    Findings only_a_start;
    problem.emplace(geometry, views.grid(), volume, FdkOptions{.ramp = ramp}, only_a_start);
    seen.emplace(geometry, views.grid(), true);
  } catch (const InputError&) {
    return false;
  }
  const auto store = [&](const Box& box, int64_t offset, std::span<const float> part) {
    copy_into_box(part, box, offset, volume.size, voxels);
  };
  // Its slabs are neither units of the run nor checkpoints.
  Monitor silent(context.monitor);
  const Limits limits{context.limits.memory};
  reconstruct(*problem, views, plan_fdk(*problem, views, {0, problem->slices()}, context.backend, limits, {}),
              context.backend, store, silent);
  const double middle = grid_centre(seen->grid(Size3{1, 1, 1}, {})).y;
  const Size3& size = volume.size;
  parallel_for(size[2], [&](int64_t z) {
    for (int64_t y = 0, at = z * size[1] * size[0]; y < size[1]; ++y) {
      for (int64_t x = 0; x < size[0]; ++x, ++at) {
        // Beyond the ends of the field of view the values only fade, but to its side they are far too high.
        const Vec3 point = volume.position(to_vector({x, y, z}));
        voxels[at] = seen->contains({point.x, middle, point.z}) ? std::max(voxels[at], 0.0F) : 0;
      }
    }
  });
  return true;
}

}  // namespace twinvox::ct
