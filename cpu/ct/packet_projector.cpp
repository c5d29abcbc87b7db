// A packet of neighbouring rays crosses a plane together. The plane's copy has a cell for each square between four
// voxels, which holds all four. So a sample is one load, and in the transpose one addition that overlaps no other.
#include "cpu/ct/packet_projector.h"

#include <bit>

#include "cpu/ct/plane_sweep.h"
#include "maths/loop_hints.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/ct/packet_projector.cpp"
#include <hwy/foreach_target.h>

#include "cpu/ct/cell_corners_inl.h"

HWY_BEFORE_NAMESPACE();
namespace twinvox::cpu::HWY_NAMESPACE {
namespace {

constexpr int packet_rays = 8;

/// The rays of consecutive pixels. Positions and planes count from the volume's middle, which keeps them small.
struct alignas(32) Packet {
  float at_middle[2][packet_rays], slope[2][packet_rays];  ///< On the axes a and b.
  float value[packet_rays];  ///< The sum so far, or for the transpose the pixel times the step.
  float step[packet_rays];   ///< Zero for a ray that is no part of the packet.
  int64_t first_pixel;
  Range planes;
};

/// The rays of consecutive pixels, in voxel indices.
struct RayRun {
  HWY_INLINE RayRun(const ViewRays& view, const VoxelFrame& frame, int64_t column, int64_t row) {
    for (int k = 0; k < packet_rays; ++k) {
      const VoxelRay ray = voxel_ray(view, frame, column + k, row);
      for (int axis = 0; axis < 3; ++axis) start[axis][k] = ray.start[axis], span[axis][k] = ray.span[axis];
      length[k] = ray.length;
      const int along = main_axis(ray.span);
      heading[k] = 2 * along + (ray.span[along] < 0 ? 1 : 0);
    }
  }

  VoxelRay ray(int k, bool has_source) const {
    return {{start[0][k], start[1][k], start[2][k]}, {span[0][k], span[1][k], span[2][k]}, length[k], has_source};
  }

  double start[3][packet_rays], span[3][packet_rays], length[packet_rays];
  int heading[packet_rays];  ///< Twice the main axis, and 1 more against it.
};

/// Cell (i, j) of a group lies between the voxels i − 1 and i of its lines j − 1 and j.
struct CellLayout {
  explicit CellLayout(const PlaneGroup& group)
      : line(round_up(group.width + 2, cell_lanes) * corners),
        plane(round_up(line * (group.lines.size() + 2), 32) + 16) {}

  int64_t line, plane;  ///< In floats. An odd number of cache lines keeps the planes from sharing cache sets.
};

/// Room for some lines of each of a group's planes, and for one more of zeros. Zeros also lie between them.
class BandLines {
 public:
  BandLines(const PlaneGroup& group, int64_t count)
      : group_(group), length_(round_up(group.width + 2, cell_lanes) + cell_lanes) {
    thread_local std::vector<float> memory;
    const int64_t own = (count + 1) * depth * length_ + cell_lanes;
    memory.resize(std::max<size_t>(memory.size(), own + count * depth * group.width));
    first_ = memory.data() + cell_lanes, interleaved_ = memory.data() + own;
    std::fill_n(memory.data(), own, 0.0F);
  }

  float* at(int64_t plane, int64_t line) const { return first_ + (line * depth + plane) * length_; }

  HWY_INLINE void read(const float* voxels, Range band) const {
    const auto copy = [](float& own, float other) HWY_ATTR { own = other; };
    if (group_.stride == 1) return each_in_volume(voxels, band, copy);
    group_.interleave(voxels, band, interleaved_);
    each_interleaved(band.size(), copy);
  }

  HWY_INLINE void add(Range band, float* voxels) const {
    if (group_.stride == 1) return each_in_volume(voxels, band, [](float own, float& voxel) HWY_ATTR { voxel += own; });
    each_interleaved(band.size(), [](float own, float& other) HWY_ATTR { other = own; });
    group_.add_interleaved(interleaved_, band, voxels);
  }

 private:
  static constexpr int64_t depth = PlaneGroup::most_planes;

  template <typename Voxel, typename Visit>
  HWY_INLINE void each_in_volume(Voxel* voxels, Range band, const Visit& visit) const {
    for (int64_t plane = 0; plane < group_.planes.size(); ++plane) {
      for (int64_t line = band.begin; line < band.end; ++line) {
        Voxel* const stored = voxels + group_.offset(line) + plane * group_.plane_stride;
        float* const own = at(plane, line - band.begin);
        TWINVOX_INDEPENDENT
        for (int64_t i = 0; i < group_.width; ++i) visit(own[i], stored[i]);
      }
    }
  }

  template <typename Visit>
  HWY_INLINE void each_interleaved(int64_t count, const Visit& visit) const {
    for (int64_t line = 0; line < count; ++line) {
      float *const own = at(0, line), *const other = interleaved_ + line * depth * group_.width;
      TWINVOX_INDEPENDENT
      for (int64_t i = 0; i < group_.width; ++i) {
        TWINVOX_UNROLL
        for (int64_t plane = 0; plane < depth; ++plane) visit(own[plane * length_ + i], other[i * depth + plane]);
      }
    }
  }

  const PlaneGroup& group_;
  int64_t length_;
  float *first_, *interleaved_;
};

HWY_INLINE CellFloats each_lane(int64_t value) { return hn::Set(cell_floats, static_cast<float>(value)); }

/// For each vector of rays and each plane, calls `visit(cells, offsets, fraction on a, fraction on b, value)`.
template <bool KeepsValue, typename Item, typename Visit>
HWY_INLINE void each_crossing(const PlaneGroup& given, std::span<Item> packets, const Visit& visit) {
  const PlaneGroup group = given;  // So that no store may change it.
  const CellLayout layout(group);
  const int64_t left = -1 - group.width / 2, bottom = group.lines.begin - 1 - group.middle_line;
  // A ray beyond the group is held to its frame, where the voxels within have no weight.
  const CellFloats least_a = each_lane(left), most_a = each_lane(left + group.width + 1);
  const CellFloats least_b = each_lane(bottom), most_b = each_lane(bottom + group.lines.size() + 1);
  // A small whole number plus 2²³ has that number in its lowest bits.
  constexpr float shift = 0x1p23F;
  const hn::RebindToUnsigned<CellTag> words;
  const CellFloats shift_a = each_lane(int64_t{1 << 23} - left), shift_b = each_lane(int64_t{1 << 23} - bottom);
  const auto line_pairs = static_cast<uint32_t>(layout.line / 2);
  const auto surplus = hn::Set(words, std::bit_cast<uint32_t>(shift) * (line_pairs + 2));
  for (Item& packet : packets) {
    const Range planes = intersection(packet.planes, group.planes);
    if (planes.empty()) continue;
    for (int lane = 0; lane < packet_rays; lane += cell_lanes) {
      const CellFloats at_a = hn::Load(cell_floats, packet.at_middle[0] + lane);
      const CellFloats at_b = hn::Load(cell_floats, packet.at_middle[1] + lane);
      const CellFloats slope_a = hn::Load(cell_floats, packet.slope[0] + lane);
      const CellFloats slope_b = hn::Load(cell_floats, packet.slope[1] + lane);
      // All the places are found first, so that the loads which follow need not wait for them.
      alignas(32) uint32_t offsets[PlaneGroup::most_planes][cell_lanes];
      alignas(32) float past[PlaneGroup::most_planes][2][cell_lanes];
      CellFloats plane = each_lane(planes.begin - group.middle_plane);
      for (int64_t k = 0; k < planes.size(); ++k, plane = hn::Add(plane, each_lane(1))) {
        const CellFloats a = hn::Min(hn::Max(hn::MulAdd(slope_a, plane, at_a), least_a), most_a);
        const CellFloats b = hn::Min(hn::Max(hn::MulAdd(slope_b, plane, at_b), least_b), most_b);
        const CellFloats i = hn::Floor(a), j = hn::Floor(b);
        const auto across = hn::BitCast(words, hn::Add(i, shift_a)), up = hn::BitCast(words, hn::Add(j, shift_b));
        hn::Store(hn::Add(hn::Mul(up, hn::Set(words, line_pairs)), hn::Sub(hn::Add(across, across), surplus)), words,
                  offsets[k]);
        hn::Store(hn::Sub(a, i), cell_floats, past[k][0]);
        hn::Store(hn::Sub(b, j), cell_floats, past[k][1]);
      }
      CellFloats value = hn::Load(cell_floats, packet.value + lane);
      float* cells = group.copy + (planes.begin - group.planes.begin) * layout.plane;
      for (int64_t k = 0; k < planes.size(); ++k, cells += layout.plane)
        visit(cells, offsets[k], hn::Load(cell_floats, past[k][0]), hn::Load(cell_floats, past[k][1]), value);
      if constexpr (KeepsValue) hn::Store(value, cell_floats, packet.value + lane);
    }
  }
}

/// Adds a packet of the rays that `members` has a bit for, unless they all miss the volume.
HWY_INLINE void add_packet(const Projection& task, const RayRun& run, unsigned members, int64_t first_pixel,
                           Tile<Packet>& tile) {
  const int leader = std::countr_zero(members), along = run.heading[leader] / 2;
  const VoxelRay ray = run.ray(leader, !task.views[tile.view].parallel);
  if (ray.span[along] == 0) return;
  const int axes[2] = {level_axis(along), upright_axis(along)};
  const int64_t* size = task.frame.size;
  const int64_t middle_plane = size[along] / 2;
  const auto middle = static_cast<double>(middle_plane);

  Packet packet;
  double inverse[packet_rays];
  float low[packet_rays], high[packet_rays];
  const auto lowest = static_cast<float>(std::ceil(std::max(ray.lowest(along), 0.0)) - middle);
  const auto highest =
      static_cast<float>(std::floor(std::min(ray.highest(along), static_cast<double>(size[along] - 1))) - middle);
  TWINVOX_KEEP_LOOP
  for (int k = 0; k < packet_rays; ++k) {
    const double speed = run.span[along][k];
    inverse[k] = (members >> k & 1) != 0 ? 1 / speed : 0;
    packet.step[k] = static_cast<float>(run.length[k] * std::abs(inverse[k]));
    packet.value[k] = 0;
    low[k] = lowest, high[k] = highest;
  }
  for (int side = 0; side < 2; ++side) {
    const int64_t half = size[axes[side]] / 2;
    const auto least = static_cast<float>(-1 - half), most = static_cast<float>(size[axes[side]] - half);
    TWINVOX_KEEP_LOOP
    for (int k = 0; k < packet_rays; ++k) {
      const double slope = run.span[axes[side]][k] * inverse[k];
      const auto at = static_cast<float>(run.start[axes[side]][k] - static_cast<double>(half) +
                                         slope * (middle - run.start[along][k]));
      packet.at_middle[side][k] = at;
      packet.slope[side][k] = static_cast<float>(slope);
      const float planes_per_voxel = 1 / (std::abs(packet.slope[side][k]) > 1e-20F ? packet.slope[side][k] : 1e-20F);
      const float one = (least - at) * planes_per_voxel, other = (most - at) * planes_per_voxel;
      low[k] = std::max(low[k], std::min(one, other));
      high[k] = std::min(high[k], std::max(one, other));
    }
  }
  Interval planes, lines;
  for (int k = 0; k < packet_rays; ++k) {
    if (packet.step[k] == 0 || !(low[k] <= high[k])) continue;
    planes.low = std::min<double>(planes.low, low[k]), planes.high = std::max<double>(planes.high, high[k]);
    lines.add(packet.at_middle[1][k] + packet.slope[1][k] * low[k]);
    lines.add(packet.at_middle[1][k] + packet.slope[1][k] * high[k]);
    if (task.transposed) packet.value[k] = packet.step[k] * task.input[first_pixel + k];
  }
  if (planes.length() < 0) return;
  packet.first_pixel = first_pixel;
  packet.planes = {static_cast<int64_t>(std::ceil(planes.low + middle)),
                   static_cast<int64_t>(planes.high + middle) + 1};

  Bundle<Packet>& bundle = tile.bundle(along, axes[0]);
  bundle.items.push_back(packet);
  const int64_t middle_line = size[axes[1]] / 2;
  bundle.planes.add(planes.low + middle), bundle.planes.add(planes.high + middle);
  bundle.lines.add(lines.low + static_cast<double>(middle_line - 1));
  bundle.lines.add(lines.high + static_cast<double>(middle_line + 1));
}

struct PacketKernel {
  using Item = Packet;
  static constexpr int64_t bytes_per_pixel = sizeof(Packet) / packet_rays, least_planes = 1;

  static void trace(const Projection& task, Tile<Packet>& tile) {
    const ViewRays view = task.views[tile.view];
    for (int64_t row = tile.rows.begin; row < tile.rows.end; ++row) {
      for (int64_t column = tile.columns.begin; column < tile.columns.end; column += packet_rays) {
        const RayRun run(view, task.frame, column, row);
        for (unsigned left = (1U << std::min<int64_t>(packet_rays, tile.columns.end - column)) - 1; left != 0;) {
          const int heading = run.heading[std::countr_zero(left)];
          unsigned members = 0;
          for (int k = 0; k < packet_rays; ++k) members |= run.heading[k] == heading ? 1U << k : 0;
          add_packet(task, run, members & left, (tile.view * task.stack[1] + row) * task.stack[0] + column, tile);
          left &= ~members;
        }
      }
    }
  }

  static int64_t floats(const PlaneGroup& group) { return group.planes.size() * CellLayout(group).plane; }

  static void load(const PlaneGroup& group, const float* voxels, Range band) {
    const CellLayout layout(group);
    const Range read = intersection({band.begin - 1, band.end}, group.lines);
    const BandLines lines(group, read.size());
    lines.read(voxels, read);
    for (int64_t line = band.begin; line < band.end + (band.end == group.lines.end ? 2 : 0); ++line) {
      const auto on = [&](int64_t plane, int64_t index)
                          HWY_ATTR { return lines.at(plane, read.contains(index) ? index - read.begin : read.size()); };
      for (int64_t plane = 0; plane < group.planes.size(); ++plane) {
        const float *below = on(plane, line - 1), *above = on(plane, line);
        float* const cells = group.copy + plane * layout.plane + (line - group.lines.begin) * layout.line;
        for (int64_t i = 0; i < layout.line / corners; i += cell_lanes) {
          const auto from = [i](const float* values) HWY_ATTR { return hn::LoadU(cell_floats, values + i); };
          store_corners(cells + corners * i, from(below - 1), from(below), from(above - 1), from(above));
        }
      }
    }
  }

  static void sum(const PlaneGroup& group, std::span<Packet> packets) {
    each_crossing<true>(
        group, packets,
        [](const float* cells, const uint32_t* offsets, CellFloats s, CellFloats t, CellFloats& total) HWY_ATTR {
          CellFloats v00, v10, v01, v11;
          load_corners(cells, offsets, v00, v10, v01, v11);
          const CellFloats below = hn::MulAdd(s, hn::Sub(v10, v00), v00), above = hn::MulAdd(s, hn::Sub(v11, v01), v01);
          total = hn::Add(total, hn::MulAdd(t, hn::Sub(above, below), below));
        });
  }

  static void finish(std::span<const Packet> packets, float* pixels) {
    for (const Packet& packet : packets) {
      for (int k = 0; k < packet_rays; ++k)
        if (packet.step[k] != 0) pixels[packet.first_pixel + k] = packet.step[k] * packet.value[k];
    }
  }

  static void spread(const PlaneGroup& group, std::span<const Packet> packets) {
    each_crossing<false>(group, packets,
                         [](float* cells, const uint32_t* offsets, CellFloats s, CellFloats t, CellFloats value)
                             HWY_ATTR {
                               const CellFloats above = hn::Mul(t, value), below = hn::NegMulAdd(t, value, value);
                               add_to_corners(cells, offsets, hn::NegMulAdd(s, below, below), hn::Mul(s, below),
                                              hn::NegMulAdd(s, above, above), hn::Mul(s, above));
                             });
  }

  static void unload(const PlaneGroup& group, Range band, float* voxels) {
    const CellLayout layout(group);
    const BandLines lines(group, band.size());
    for (int64_t plane = 0; plane < group.planes.size(); ++plane) {
      for (int64_t line = band.begin; line < band.end; ++line) {
        const float* below = group.copy + plane * layout.plane + (line - group.lines.begin) * layout.line;
        float* const sums = lines.at(plane, line - band.begin);
        for (int64_t i = 0; i < group.width; i += cell_lanes)
          hn::StoreU(sum_corners(below + corners * i, below + corners * i + layout.line), cell_floats, sums + i);
      }
    }
    lines.add(band, voxels);
  }
};

}  // namespace

void sweep_packets(const Projection& task, std::span<const int64_t> views, KeptPages& scratch) {
  PlaneSweep<PacketKernel>(task, scratch).apply(views);
}

}  // namespace twinvox::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace twinvox::cpu {

HWY_EXPORT(sweep_packets);

void apply_by_packets(const Projection& task, std::span<const int64_t> views, KeptPages& scratch) {
  HWY_DYNAMIC_DISPATCH(sweep_packets)(task, views, scratch);
}

}  // namespace twinvox::cpu
#endif
