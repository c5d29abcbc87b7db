#include "cpu/upright_projector.h"

#include <atomic>

#include "core/parallel.h"
#include "cpu/column_fan.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/upright_projector.cpp"
#include <hwy/foreach_target.h>

#include "cpu/row_lookup_inl.h"

// The rays of one detector column cross each plane between the same two lines of voxels. So those lines are blended
// once, and the rays interpolate only along them; in the transpose, each voxel gathers the rays that pass it.

HWY_BEFORE_NAMESPACE();
namespace twinvox::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t widest_vector = 16;

/// Arrays of one length with zeros between them, so that a vector which reaches past an end tests no bounds.
class SpacedArrays {
 public:
  static constexpr int64_t margin = 5 * widest_vector;

  SpacedArrays(int64_t count, int64_t length)
      : stride_(round_up(length, widest_vector) + margin), memory_(count * stride_ + margin + widest_vector) {
    first_ = memory_.data() + margin + -reinterpret_cast<uintptr_t>(memory_.data()) / sizeof(float) % widest_vector;
  }
  float* operator[](int64_t index) const { return first_ + index * stride_; }

 private:
  int64_t stride_;
  std::vector<float> memory_;
  float* first_;  // On a whole vector.
};

/// A volume as lines along y, with a frame of lines around them in x and z.
class Lines {
 public:
  /// The lines hold the voxels, or zeros if there are none.
  Lines(const VoxelFrame& frame, const float* voxels, KeptPages& scratch)
      : size_{frame.size[0], frame.size[1], frame.size[2]},
        length_(round_up(size_[1], widest_vector) | widest_vector),
        values_(scratch.floats((size_[0] + 2) * (size_[2] + 2) * length_)) {
    parallel_for(size_[2] + 2, [&](int64_t framed_z) {
      const int64_t z = framed_z - 1;
      std::fill(at(-1, z), at(-1, z + 1), 0.0F);
      if (voxels != nullptr && z >= 0 && z < size_[2])
        each_at(z, [&](float& value, int64_t from) { value = voxels[from]; });
    });
  }

  void add_into(float* voxels) const {
    parallel_for(size_[2], [&](int64_t z) { each_at(z, [&](float value, int64_t to) { voxels[to] += value; }); });
  }

  /// The two lines between which a column's rays cross a plane.
  struct Between {
    float *near, *far;
    float towards_far;
  };
  Between between(const ColumnFan& fan, int64_t plane) const {
    const double across = fan.across(plane), last = static_cast<double>(size_[2 - fan.along] - 1);
    const auto line = static_cast<int64_t>(std::clamp(across, -1.0, last) + 1) - 1;
    const auto towards_far = static_cast<float>(across - static_cast<double>(line));
    if (fan.along == 0) return {at(plane, line), at(plane, line + 1), towards_far};
    return {at(line, plane), at(line + 1, plane), towards_far};
  }

 private:
  float* at(int64_t x, int64_t z) const { return values_ + ((z + 1) * (size_[0] + 2) + x + 1) * length_; }

  /// Calls `visit(value, offset in the volume)` for the voxels at one z, in tiles that stay in the cache.
  template <typename Visit>
  void each_at(int64_t z, Visit visit) const {
    constexpr int64_t tile = 32;
    const int64_t length = length_;
    for (int64_t left = 0; left < size_[0]; left += tile) {
      const int64_t width = std::min(tile, size_[0] - left);
      float* const lines = at(left, z);
      for (int64_t y = 0; y < size_[1]; ++y) {
        const int64_t first = (z * size_[1] + y) * size_[0] + left;
        for (int64_t x = 0; x < width; ++x) visit(lines[x * length + y], first + x);
      }
    }
  }

  Size3 size_;
  int64_t length_;  // An odd number of vectors, which keeps lines from sharing cache sets.
  float* values_;
};

/// For the indices below `count` whose position first + index × step lies from `low` to the array's length, calls
/// `use(index, read, fraction)` a vector at a time. `read(k)` gives the array k places after the positions' whole
/// parts.
template <typename Use>
HWY_INLINE void each_vector(const float* array, int64_t length, double low, double first, double step, int64_t count,
                            const Use& use) {
  const auto index_at = [&, inverse = 1 / step](double position) {
    return std::clamp((position - first) * inverse, -1.0, static_cast<double>(count - 1));
  };
  const double one_end = index_at(low), other_end = index_at(static_cast<double>(length));
  const auto begin = static_cast<int64_t>(std::min(one_end, other_end) + 1);
  const auto end = static_cast<int64_t>(std::max(one_end, other_end) + 1);
  if (begin >= end) return;

  // The lowest lane advances in 32.32 fixed point, and the others are small distances from it.
  const int64_t width = lanes(), start = begin & -width;
  const double lowest = std::min(0.0, static_cast<double>(width - 1) * step);
  const auto advance = static_cast<int64_t>(static_cast<double>(width) * step * 0x1p32);
  const Floats distances = hn::Max(hn::MulSub(hn::Iota(floats, 0), splat(step), splat(lowest)), hn::Zero(floats));
  const auto each_with = [&](const auto& read_from) HWY_ATTR {
    auto position = static_cast<int64_t>((first + static_cast<double>(start) * step + lowest) * 0x1p32);
    for (int64_t index = start; index < end; index += width, position += advance) {
      const Floats at = hn::Add(distances, hn::Set(floats, static_cast<float>(position & 0xffffffff) * 0x1p-32F));
      const Ints whole = hn::ConvertTo(ints, at);
      use(
          index, [&](int64_t k) HWY_ATTR { return read_from((position >> 32) + k, whole); },
          hn::Sub(at, hn::ConvertTo(floats, whole)));
    }
  };
  if (static_cast<double>(width - 1) * std::abs(step) + 1.01 < static_cast<double>(2 * width) && width > 1) {
    each_with([&](int64_t base, Ints whole) HWY_ATTR { return look_up<2>(array + base, whole); });
  } else {
    each_with([&](int64_t base, Ints whole) HWY_ATTR {
      const Ints place = hn::Add(whole, hn::Set(ints, static_cast<int32_t>(base)));
      const Ints held = hn::Min(hn::Max(place, hn::Set(ints, -1)), hn::Set(ints, static_cast<int32_t>(length)));
      return hn::GatherIndex(floats, array, held);
    });
  }
}

HWY_INLINE void accumulate(float* sums, Floats weight, Floats values) {
  hn::Store(hn::MulAdd(weight, values, hn::Load(floats, sums)), floats, sums);
}

/// Neighbouring columns go through the planes together, since they read the same lines.
void sum_columns(const Projection& task, const Lines& lines, int64_t view, Range columns,
                 std::span<const ColumnFan> fans) {
  const int64_t rows = task.stack[1], height = task.frame.size[1];
  const SpacedArrays sums(columns.size(), rows), blends(columns.size(), height);
  for (int64_t plane = 0; plane < std::max(task.frame.size[0], task.frame.size[2]); ++plane) {
    const auto crosses = [&](int64_t at) { return plane >= fans[at].planes.begin && plane < fans[at].planes.end; };
    // Reading a blend just after it was stored would stall, so all are made first.
    for (int64_t at = 0; at < columns.size(); ++at) {
      if (!crosses(at)) continue;
      const auto [near, far, towards_far] = lines.between(fans[at], plane);
      float* blend = blends[at];
      for (int64_t y = 0; y < height; y += lanes())
        hn::Store(lerp(hn::Load(floats, near + y), hn::Load(floats, far + y), splat(towards_far)), floats, blend + y);
    }
    for (int64_t at = 0; at < columns.size(); ++at) {
      if (!crosses(at)) continue;
      each_vector(blends[at], height, -1, fans[at].height(plane), fans[at].pitch(plane), rows,
                  [sum = sums[at]](int64_t row, const auto& read, Floats fraction)
                      HWY_ATTR { accumulate(sum + row, splat(1), lerp(read(0), read(1), fraction)); });
    }
  }
  float* pixels = &task.output[view * rows * task.stack[0] + columns.begin];
  for (int row = 0; row < rows; ++row)
    for (int64_t at = 0; at < columns.size(); ++at)
      pixels[row * task.stack[0] + at] = sums[at][row] * fans[at].step(row);
}

void spread_column(const Projection& task, const Lines& lines, const ColumnFan& fan, int64_t plane, const float* rays) {
  // A slice gathers the rows within `reach` of its own place among them.
  const double pitch = fan.pitch(plane), step = 1 / pitch, reach = std::abs(step);
  const auto taps = static_cast<int64_t>(2 * reach + 1);
  const Lines::Between between = lines.between(fan, plane);
  const Floats steepness = splat(std::abs(pitch)), lead = splat(std::abs(pitch) - 1), one = splat(1);
  each_vector(rays, task.stack[1], -2 * reach, 1 - reach - fan.height(plane) * step, step, task.frame.size[1],
              [&](int64_t y, const auto& read, Floats fraction) HWY_ATTR {
                Floats sum = hn::Zero(floats), distance = hn::NegMulAdd(fraction, steepness, lead);
                for (int64_t tap = 0; tap < taps; ++tap, distance = hn::Add(distance, steepness))
                  sum = hn::MulAdd(hn::ZeroIfNegative(hn::Sub(one, hn::Abs(distance))), read(tap), sum);
                accumulate(between.near + y, splat(1 - between.towards_far), sum);
                accumulate(between.far + y, splat(between.towards_far), sum);
              });
}

/// Each task owns some planes, so a voxel gets its terms in one order however many threads there are.
void spread_views(const Projection& task, const Lines& lines, Range views, std::span<const ColumnFan> fans,
                  const SpacedArrays& rays) {
  const int64_t columns = task.stack[0], rows = task.stack[1];
  parallel_for(std::ssize(fans), [&](int64_t at) {
    const float* pixels = &task.input[(views.begin + at / columns) * rows * columns + at % columns];
    for (int row = 0; row < rows; ++row) rays[at][row] = pixels[row * columns] * fans[at].step(row);
  });
  for (const int along : {0, 2}) {
    const std::vector<Range> parts = split({0, task.frame.size[along]}, 4);
    parallel_for(std::ssize(parts), [&](int64_t part) {
      for (int64_t at = 0; at < std::ssize(fans); ++at) {
        if (fans[at].along != along) continue;
        const Range planes = intersection(parts[part], fans[at].planes);
        for (int64_t plane = planes.begin; plane < planes.end; ++plane)
          spread_column(task, lines, fans[at], plane, rays[at]);
      }
    });
  }
}

}  // namespace

void apply_to_fans(const Projection& task, KeptPages& scratch) {
  const int64_t columns = task.stack[0], batch = std::clamp<int64_t>((1 << 18) / (columns * task.stack[1]), 1, 16);
  const Lines lines(task.frame, task.transposed ? nullptr : task.input.data(), scratch);
  const SpacedArrays rays(task.transposed ? std::min(batch, task.stack[2]) * columns : 0, task.stack[1]);
  const std::vector<Range> groups = split({0, columns}, 16);
  std::vector<ColumnFan> fans;
  for (const Range views : split({0, task.stack[2]}, batch)) {
    fans.resize(views.size() * columns);
    parallel_for(std::ssize(fans), [&](int64_t at) {
      fans[at] = fan_of(task, views.begin + at / columns, at % columns).value_or(ColumnFan());
    });
    if (task.transposed) {
      spread_views(task, lines, views, fans, rays);
      continue;
    }
    parallel_for(views.size() * std::ssize(groups), [&](int64_t index) {
      const int64_t view = index % views.size();
      const Range group = groups[index / views.size()];
      sum_columns(task, lines, views.begin + view, group,
                  std::span(fans).subspan(view * columns + group.begin, group.size()));
    });
  }
  if (task.transposed) lines.add_into(task.output.data());
}

}  // namespace twinvox::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace twinvox::cpu {

HWY_EXPORT(apply_to_fans);

bool apply_upright(const Projection& task, KeptPages& scratch) {
  // Lines are padded to whole vectors, which a volume of a few slices would pay for many times over.
  std::atomic<bool> suits = task.frame.size[1] >= 8;
  parallel_for(task.stack[2], [&](int64_t view) {
    for (int64_t column = 0; column < task.stack[0] && suits; ++column)
      if (!fan_of(task, view, column)) suits = false;
  });
  if (suits) HWY_DYNAMIC_DISPATCH(apply_to_fans)(task, scratch);
  return suits;
}

}  // namespace twinvox::cpu
#endif
