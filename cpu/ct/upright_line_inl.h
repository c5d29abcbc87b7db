// Backprojection of a line of voxels that falls along the columns of the detector.
#if defined(TWINVOX_CPU_UPRIGHT_LINE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TWINVOX_CPU_UPRIGHT_LINE_INL_H
#undef TWINVOX_CPU_UPRIGHT_LINE_INL_H
#else
#define TWINVOX_CPU_UPRIGHT_LINE_INL_H
#endif

#include "cpu/ct/voxel_line_inl.h"

HWY_BEFORE_NAMESPACE();
namespace twinvox::cpu::HWY_NAMESPACE {

/// Adds `rows` at positions first + step · slice. The positions advance in 32.32 fixed point, which is exact.
template <int Vectors>
HWY_INLINE void add_evenly_spaced(const float* rows, double first, double step, int slices, float* HWY_RESTRICT sums) {
  const int width = lanes();
  const Floats lane = hn::Iota(floats, 0);
  const double anchor = Vectors == nearby ? 0.5 * (width - 1) * (step - 1) : std::min(0.0, (width - 1) * step);
  auto position = static_cast<int64_t>((first + anchor) * 0x1p32);
  const auto advance = static_cast<int64_t>(width * step * 0x1p32);
  Ints low_bits = hn::Set(ints, static_cast<int32_t>(position));
  const Ints low_advance = hn::Set(ints, static_cast<int32_t>(advance));
  if constexpr (Vectors == nearby) {
    // Read as signed, the low bits are the distance from the nearest row.
    const Floats drift = hn::MulSub(lane, splat(step - 1), splat(anchor));
    position += int64_t{1} << 31;
#pragma GCC unroll 2
    for (int slice = 0; slice < slices; slice += width, position += advance) {
      const Floats shift = hn::MulAdd(hn::ConvertTo(floats, low_bits), splat(0x1p-32), drift);
      add_to(sums + slice, interpolate_nearby(rows + (position >> 32), shift));
      low_bits = hn::Add(low_bits, low_advance);
    }
  } else {
    const hn::RebindToUnsigned<IntTag> naturals;
    const Floats reach = hn::Max(hn::MulSub(lane, splat(step), splat(anchor)), hn::Zero(floats));
    const Ints offsets = hn::NearestInt(hn::Mul(reach, splat(0x1p24)));
    for (int slice = 0; slice < slices; slice += width, position += advance) {
      const Ints at = hn::Add(hn::BitCast(ints, hn::ShiftRight<8>(hn::BitCast(naturals, low_bits))), offsets);
      const Floats fraction = hn::Mul(hn::ConvertTo(floats, hn::And(at, hn::Set(ints, 0xFFFFFF))), splat(0x1p-24));
      add_to(sums + slice, interpolate_within<Vectors>(rows + (position >> 32), hn::ShiftRight<24>(at), fraction));
      low_bits = hn::Add(low_bits, low_advance);
    }
  }
}

/// Lines that each fall between two columns of an upright detector: those are blended once, and then interpolated
/// along the rows. Each stage takes several lines, since a single one would wait for its division and for its stores.
class UprightLines {
 public:
  static constexpr int most = 16;

  explicit UprightLines(int slices) : slices_(slices) {}

  /// Returns false if the slices are too many rows apart for any lookup.
  HWY_INLINE bool queue(const Image& image, const Line& line) {
    const double magnification = 1 / line.start.z;
    const double u = line.start.x * magnification, v = line.start.y * magnification, step = line.step.y * magnification;
    const double last_v = v + step * (slices_ - 1);
    if (!(u > -1 && u < image.columns && std::max(v, last_v) > -1 && std::min(v, last_v) < image.rows)) return true;
    if (std::abs(step) > most_vectors) return false;

    // Starting on a whole vector keeps the loads and stores of the blend aligned.
    const Range wanted{(static_cast<int64_t>(std::floor(std::min(v, last_v))) - 2) & -int64_t{lanes()},
                       static_cast<int64_t>(std::floor(std::max(v, last_v))) + 4};
    const double column = std::floor(u), weight = magnification * magnification;
    lines_[count_++] = {image.column(static_cast<int64_t>(column)),
                        wanted,
                        static_cast<float>(weight * (1 - (u - column))),
                        static_cast<float>(weight * (u - column)),
                        v - static_cast<double>(wanted.begin),
                        step,
                        line.sums};
    return true;
  }

  /// Adds the view to the queued lines, and empties the queue.
  HWY_INLINE void add(const Image& image) {
    HWY_ALIGN float blends[2][(tile_slices + 2 * most_lanes) * most_vectors];
    for (int at = -1; at < count_; ++at) {
      if (at + 1 < count_) blend(image, lines_[at + 1], blends[(at + 1) % 2]);
      if (at < 0) continue;
      const Queued& line = lines_[at];
      with_lookup(line.step, line.step, [&](auto vectors) HWY_ATTR {
        add_evenly_spaced<decltype(vectors)::value>(blends[at % 2], line.first, line.step, slices_, line.sums);
      });
    }
    count_ = 0;
  }

 private:
  struct Queued {
    const float* left;
    Range wanted;
    float left_weight, right_weight;
    double first, step;  ///< In rows, from the first one that is wanted.
    float* sums;
  };

  static HWY_INLINE void blend(const Image& image, const Queued& line, float* buffer) {
    const Range wanted = line.wanted, present = intersection(wanted, {0, image.rows});
    const Floats left_weight = hn::Set(floats, line.left_weight), right_weight = hn::Set(floats, line.right_weight);
    const float *left = line.left + present.begin, *right = left + image.pitch;
    float* blended = buffer + (present.begin - wanted.begin);
    if (blended != buffer) std::fill(buffer, blended, 0.0F);
#pragma GCC unroll 2
    for (int64_t row = 0; row < present.size(); row += lanes()) {
      const Floats from_left = hn::Mul(left_weight, hn::Load(floats, left + row));
      hn::Store(hn::MulAdd(right_weight, hn::Load(floats, right + row), from_left), floats, blended + row);
    }
    if (present.end != wanted.end) std::fill(blended + present.size(), buffer + wanted.size(), 0.0F);
  }

  int slices_, count_ = 0;
  Queued lines_[most];
};

}  // namespace twinvox::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
