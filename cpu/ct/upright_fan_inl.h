// The rays of an upright fan cross each plane between the same two lines of voxels. So those lines are blended once,
// and the rays interpolate only along them; in the transpose, each voxel gathers the rays that pass it.
#if defined(TWINVOX_CPU_UPRIGHT_FAN_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TWINVOX_CPU_UPRIGHT_FAN_INL_H
#undef TWINVOX_CPU_UPRIGHT_FAN_INL_H
#else
#define TWINVOX_CPU_UPRIGHT_FAN_INL_H
#endif

#include "cpu/ct/row_lookup_inl.h"
#include "cpu/ct/volume_lines.h"

HWY_BEFORE_NAMESPACE();
namespace twinvox::cpu::HWY_NAMESPACE {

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
  with_nearness(static_cast<double>(width - 1) * std::abs(step), [&](auto is_near) HWY_ATTR {
    auto position = static_cast<int64_t>((first + static_cast<double>(start) * step + lowest) * 0x1p32);
    for (int64_t index = start; index < end; index += width, position += advance) {
      const Floats at = hn::Add(distances, hn::Set(floats, static_cast<float>(position & 0xffffffff) * 0x1p-32F));
      const Ints whole = hn::ConvertTo(ints, at);
      use(
          index, [&](int64_t k) HWY_ATTR { return values_at<is_near>(array, length, (position >> 32) + k, whole); },
          hn::Sub(at, hn::ConvertTo(floats, whole)));
    }
  });
}

HWY_INLINE void blend_lines(const Lines& lines, const ColumnFan& fan, int64_t plane, float* blend) {
  const auto [near, far, towards_far] = lines.between(fan, plane);
  for (int64_t y = fan.slices.begin & -lanes(), end = fan.slices.end; y < end; y += lanes())
    hn::Store(lerp(hn::Load(floats, near + y), hn::Load(floats, far + y), splat(towards_far)), floats, blend + y);
}

HWY_INLINE void sum_upright(const Lines& lines, const ColumnFan& fan, int64_t plane, const float* blend, float* sums) {
  each_vector(blend, lines.height(), -1, fan.height(plane), fan.pitch(plane), fan.rows,
              [sums](int64_t row, const auto& read, Floats fraction)
                  HWY_ATTR { accumulate(sums + row, splat(1), lerp(read(0), read(1), fraction)); });
}

inline void spread_upright(const Lines& lines, const ColumnFan& fan, int64_t plane, const float* rays) {
  // A slice gathers the rows within `reach` of its own place among them.
  const double pitch = fan.pitch(plane), step = 1 / pitch, reach = std::abs(step);
  const auto taps = static_cast<int64_t>(2 * reach + 1);
  const Lines::Between between = lines.between(fan, plane);
  const Floats steepness = splat(std::abs(pitch)), lead = splat(std::abs(pitch) - 1);
  each_vector(rays, fan.rows, -2 * reach, 1 - reach - fan.height(plane) * step, step, lines.height(),
              [&](int64_t y, const auto& read, Floats fraction) HWY_ATTR {
                Floats sum = hn::Zero(floats), distance = hn::NegMulAdd(fraction, steepness, lead);
                for (int64_t tap = 0; tap < taps; ++tap, distance = hn::Add(distance, steepness))
                  sum = hn::MulAdd(tent(distance), read(tap), sum);
                accumulate(between.near + y, splat(1 - between.towards_far), sum);
                accumulate(between.far + y, splat(between.towards_far), sum);
              });
}

}  // namespace twinvox::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
