#include "ct/projector/projection_parts.h"

#include "ct/projector/footprint_projector.h"
#include "tests/ct/projectors.h"

namespace twinvox::test {
namespace {

TEST_P(Projectors, SlabsWithinTheMemoryAddUpToTheWhole) {
  constexpr ct::PartCost cost{12, 4, 100};
  for (const auto& [name, geometry, detector, volume] : all_kinds_of_scan()) {
    const std::vector<float> x = noise(volume.samples()), y = noise(detector.samples(), 2);
    const int64_t bytes = cost.fixed + 4 * cost.voxel * volume.size[0] * volume.size[2] +
                          3 * detector.size[0] * detector.size[1] * cost.pixel;
    for (const ct::ProjectorChoice& pair : {joseph_pair, footprint_pair}) {
      const ct::Projector whole(backend(), {}, geometry, detector, volume, pair);
      Projection task = whole.part({0, detector.size[2]});
      const ct::ProjectionParts parts(task, cost, bytes);
      int64_t pixels = 0, slices = 0;
      const auto on_backend = [&](const Projection& part) {
        const int64_t own = part.stack[0] * part.stack[1] * part.stack[2];
        EXPECT_LE(cost.fixed + cost.voxel * part.voxels() + cost.pixel * own, bytes);
        pixels += own, slices = std::max(slices, part.frame.size[1]);
        if (pair.forward == ct::RaySum::joseph) return backend().ct().apply(part);
        ct::FootprintProjector::apply(backend().loops("project"), part);
      };
      const auto in_copies = [&](const StreamedProjection& slab) { ct::apply_to_copies(slab, on_backend); };
      std::vector<float> ax(y.size(), NAN), aty(x.size(), NAN);
      task.input = x, task.output = ax;
      parts.apply(task, {0, volume.size[1]}, in_copies);
      EXPECT_LT(relative_l2(ax, projected_by(whole, detector, x)), 1e-5) << name;
      // A slab takes only a band of the rows, and on a helix only some of the views.
      if (name == "circle of many rows" || name == "helix" || name == "cylinder") {
        EXPECT_LT(pixels, 0.5 * detector.samples() * divide_up(volume.size[1], slices)) << name;
      }
      task.transposed = true, task.input = y, task.output = aty;
      parts.apply(task, {0, volume.size[1]}, in_copies);
      EXPECT_LT(relative_l2(aty, spread_by(whole, detector, y)), 1e-5) << name;
    }
  }
}

TEST_P(Projectors, AShortMemoryStreamsBatchesOfViewsThroughSlabs) {
  const Grid volume = centred_grid({60, 70, 50}, {1, 1, 1}), detector = centred_grid({70, 80, 40}, {1.5, 1.5, 1});
  const ct::Geometry geometry = ct::circular_geometry({.in_plane = 2, .sid = 200, .sdd = 300}, 40, 360);
  const std::vector<float> x = noise(volume.samples()), y = noise(detector.samples(), 2);
  for (const ct::ProjectorChoice& pair : {joseph_pair, footprint_pair}) {
    const ct::Projector whole(backend(), {}, geometry, detector, volume, pair);
    const int64_t bytes = 500'000;
    const ct::Projector streamed(backend(), {{bytes, bytes}}, geometry, detector, volume, pair);
    EXPECT_TRUE(streamed.shrank_to_fit_device());
    EXPECT_LT(relative_l2(projected_by(streamed, detector, x), projected_by(whole, detector, x)), 1e-5);
    EXPECT_LT(relative_l2(spread_by(streamed, detector, y), spread_by(whole, detector, y)), 1e-5);
  }
}

}  // namespace
}  // namespace twinvox::test
