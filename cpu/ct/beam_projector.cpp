// The lanes of a vector are consecutive planes, and so is the fastest axis of their copy. A beam takes the box around
// its footprints on all of them with aligned loads and stores.
#include "cpu/ct/beam_projector.h"

#include <numeric>

#include "cpu/ct/plane_sweep.h"
#include "maths/footprint.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/ct/beam_projector.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace twinvox::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr int64_t depth = PlaneGroup::most_planes;
using PlaneTag = hn::CappedTag<float, HWY_MIN(depth, HWY_LANES(float))>;
using PerPlane = hn::Vec<PlaneTag>;
constexpr PlaneTag per_plane;

struct PixelBeam {
  Beam beam;
  int64_t pixel;
  float value;  ///< The sum so far, or for the transpose the pixel.
};

HWY_INLINE PerPlane on_all(float value) { return hn::Set(per_plane, value); }

/// One side of a beam's footprints on a vector of planes.
struct Side {
  HWY_INLINE Side(const Beam& beam, int side, PerPlane planes)
      : centre(hn::MulAdd(on_all(beam.slope[side]), planes, on_all(beam.at_zero[side]))),
        width(hn::Max(hn::MulAdd(on_all(beam.widening[side]), planes, on_all(beam.width_at_zero[side])),
                      on_all(Footprint::least_width))),
        reach(hn::MulAdd(width, on_all(0.5F), on_all(0.5F))),
        most(hn::Min(width, on_all(1))) {}

  /// Footprint::overlap(), from the distance between the voxel and the centre.
  HWY_INLINE PerPlane overlap(PerPlane distance) const {
    return hn::Max(hn::Min(hn::Sub(reach, hn::Abs(distance)), most), hn::Zero(per_plane));
  }

  PerPlane centre, width, reach, most;
};

/// Those of some indices that lie between two positions.
HWY_INLINE Range between(float low, float high, Range all) {
  const auto held = [&](float index) HWY_ATTR {
    return static_cast<int64_t>(std::min(std::max(index, static_cast<float>(all.begin)), static_cast<float>(all.end)));
  };
  return {held(low + 1), held(high + 1)};
}

/// For each line of voxels that a beam touches, calls `use(voxels, weight)`. `voxels(visit)` then calls
/// `visit(their place in the copy, their weight within the line)` for each vector of them.
template <typename Use>
HWY_INLINE void each_line(const PlaneGroup& group, const Beam& beam, const Use& use) {
  const auto lanes = static_cast<int64_t>(hn::Lanes(per_plane));
  for (int64_t lane = 0; lane < depth; lane += lanes) {
    const int64_t start = group.planes.begin + lane;
    const Range crossed = intersection({start, start + lanes}, {beam.first, beam.last + 1});
    if (crossed.empty()) continue;
    const auto first = static_cast<float>(crossed.begin), last = static_cast<float>(crossed.end - 1);
    const PerPlane planes = hn::Add(hn::Iota(per_plane, 0), on_all(static_cast<float>(start)));
    const Side a(beam, 0, planes), b(beam, 1, planes);
    const auto is_crossed = hn::And(hn::Ge(planes, on_all(first)), hn::Le(planes, on_all(last)));
    const PerPlane scale = hn::IfThenElseZero(is_crossed, hn::Div(on_all(1), hn::Mul(a.width, b.width)));

    // The footprints move and grow evenly, so the first and the last bound them all.
    float low[2], high[2];
    for (int side = 0; side < 2; ++side) {
      const float widest = beam.width_at_zero[side] + std::max(beam.widening[side] * first, beam.widening[side] * last);
      float reach = 0.5F + 0.5F * std::max(widest, Footprint::least_width);
      const float one = beam.slope[side] * first, other = beam.slope[side] * last;
      low[side] = beam.at_zero[side] + std::min(one, other) - reach;
      high[side] = beam.at_zero[side] + std::max(one, other) + reach;
    }
    const float sheared = std::abs(beam.shear) * 0.5F * (high[1] - low[1] - std::abs(beam.slope[1]) * (last - first));
    const Range lines = between(low[1], high[1], group.lines);
    const Range along = between(low[0] - sheared, high[0] + sheared, {0, group.width});

    const PerPlane from_centre = hn::Sub(on_all(static_cast<float>(along.begin)), a.centre);
    PerPlane up = hn::Sub(on_all(static_cast<float>(lines.begin)), b.centre);
    float* line = group.copy + ((lines.begin - group.lines.begin) * group.width + along.begin) * depth + lane;
    for (int64_t j = lines.begin; j < lines.end; ++j, up = hn::Add(up, on_all(1)), line += group.width * depth) {
      const auto voxels = [&](const auto& visit) HWY_ATTR {
        PerPlane distance = hn::NegMulAdd(on_all(beam.shear), up, from_centre);
        for (int64_t i = 0; i < along.size(); ++i, distance = hn::Add(distance, on_all(1)))
          visit(line + i * depth, a.overlap(distance));
      };
      use(voxels, hn::Mul(scale, b.overlap(up)));
    }
  }
}

struct BeamKernel {
  using Item = PixelBeam;
  static constexpr int64_t bytes_per_pixel = sizeof(PixelBeam), least_planes = depth;

  static void trace(const Projection& task, Tile<PixelBeam>& tile) {
    for (int64_t row = tile.rows.begin; row < tile.rows.end; ++row) {
      for (int64_t column = tile.columns.begin; column < tile.columns.end; ++column) {
        const int64_t pixel = (tile.view * task.stack[1] + row) * task.stack[0] + column;
        const Beam beam = beam_of(beam_shape(task.views[tile.view], task.frame, column, row), task.frame);
        if (beam.first > beam.last) continue;
        Bundle<PixelBeam>& bundle = tile.bundle(beam.along, beam.a);
        bundle.items.push_back({beam, pixel, task.transposed ? beam.step * task.input[pixel] : 0});
        for (const int plane : {beam.first, beam.last}) {
          const double centre = beam.at_zero[1] + beam.slope[1] * static_cast<double>(plane);
          const double reach = 1 + (beam.width_at_zero[1] + beam.widening[1] * static_cast<double>(plane)) / 2;
          bundle.planes.add(plane);
          bundle.lines.add(centre - reach), bundle.lines.add(centre + reach);
        }
      }
    }
  }

  static int64_t floats(const PlaneGroup& group) { return depth * group.lines.size() * group.width; }

  static void load(const PlaneGroup& group, const float* voxels, Range band) {
    group.interleave(voxels, band, group.copy + (band.begin - group.lines.begin) * group.width * depth);
  }

  static void sum(const PlaneGroup& given, std::span<PixelBeam> beams) {
    const PlaneGroup group = given;  // So that no store may change it.
    for (PixelBeam& item : beams) {
      PerPlane total = hn::Zero(per_plane);
      each_line(group, item.beam, [&](const auto& voxels, PerPlane line_weight) HWY_ATTR {
        PerPlane sum = hn::Zero(per_plane);
        voxels([&](const float* at, PerPlane weight)
                   HWY_ATTR { sum = hn::MulAdd(weight, hn::Load(per_plane, at), sum); });
        total = hn::MulAdd(line_weight, sum, total);
      });
      item.value += hn::GetLane(hn::SumOfLanes(per_plane, total));
    }
  }

  static void finish(std::span<const PixelBeam> beams, float* pixels) {
    for (const PixelBeam& item : beams) pixels[item.pixel] = item.beam.step * item.value;
  }

  static void spread(const PlaneGroup& given, std::span<const PixelBeam> beams) {
    const PlaneGroup group = given;
    for (const PixelBeam& stored : beams) {
      const PixelBeam item = stored;
      each_line(group, item.beam, [&](const auto& voxels, PerPlane line_weight) HWY_ATTR {
        const PerPlane value = hn::Mul(line_weight, on_all(item.value));
        voxels([&](float* at, PerPlane weight)
                   HWY_ATTR { hn::Store(hn::MulAdd(weight, value, hn::Load(per_plane, at)), per_plane, at); });
      });
    }
  }

  static void unload(const PlaneGroup& group, Range band, float* voxels) {
    group.add_interleaved(group.copy + (band.begin - group.lines.begin) * group.width * depth, band, voxels);
  }
};

}  // namespace

void sweep_beams(const Projection& task, KeptPages& scratch) {
  std::vector<int64_t> views(task.stack[2]);
  std::iota(views.begin(), views.end(), 0);
  PlaneSweep<BeamKernel>(task, scratch).apply(views);
}

}  // namespace twinvox::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace twinvox::cpu {

HWY_EXPORT(sweep_beams);

void apply_by_beams(const Projection& task, KeptPages& scratch) { HWY_DYNAMIC_DISPATCH(sweep_beams)(task, scratch); }

}  // namespace twinvox::cpu
#endif
