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

/// A row of lines that each fall between two columns of an upright detector: those are blended once, and then
/// interpolated along the rows. Each stage takes several lines, since a single one would wait for its division and for
/// its stores.
class UprightLines {
 public:
  static constexpr int most = 16;

  /// The lines' sums are `stride` apart.
  UprightLines(int count, int64_t stride) : count_(count), stride_(stride) {}

  /// Adds the view to the lines that start at `first` and are `apart` in the pixel map's terms. Returns false, having
  /// added nothing, if one reaches the plane of the source or has its slices too many rows apart for any lookup.
  HWY_INLINE bool add(const Image& image, const Line& first, const Vec3& apart) {
    const double least_depth = first.start.z + std::min(0.0, (count_ - 1) * apart.z);
    if (least_depth <= min_depth || std::abs(first.step.y) > most_vectors * least_depth) return false;

    locate(image, first, apart);
    HWY_ALIGN float blends[2][(tile_slices + 2 * most_lanes) * most_vectors];
    for (int at = -1; at < count_; ++at) {
      if (at + 1 < count_ && is_seen_[at + 1] != 0) blend(image, at + 1, blends[(at + 1) % 2]);
      if (at < 0 || is_seen_[at] == 0) continue;
      with_lookup(step_[at], step_[at], [&](auto vectors) HWY_ATTR {
        add_evenly_spaced<decltype(vectors)::value>(blends[at % 2], first_[at], step_[at], first.slices,
                                                    first.sums + at * stride_);
      });
    }
    return true;
  }

 private:
  HWY_INLINE void locate(const Image& image, const Line& first, const Vec3& apart) {
    const hn::CappedTag<double, HWY_MIN(most, HWY_LANES(double))> doubles;
    const hn::Rebind<float, decltype(doubles)> singles;
    const hn::Rebind<int32_t, decltype(doubles)> indices;
    const auto all = [&](double value) HWY_ATTR { return hn::Set(doubles, value); };
    for (int at = 0; at < count_; at += static_cast<int>(hn::Lanes(doubles))) {
      const auto line = hn::Min(hn::Iota(doubles, at), all(count_ - 1));
      const auto magnification = hn::Div(all(1), hn::MulAdd(line, all(apart.z), all(first.start.z)));
      const auto u = hn::Mul(hn::MulAdd(line, all(apart.x), all(first.start.x)), magnification);
      const auto v = hn::Mul(hn::MulAdd(line, all(apart.y), all(first.start.y)), magnification);
      const auto step = hn::Mul(all(first.step.y), magnification), last_v = hn::MulAdd(step, all(first.slices - 1), v);
      const auto low = hn::Min(v, last_v), high = hn::Max(v, last_v);
      const auto is_seen = hn::And(hn::And(hn::Gt(u, all(-1)), hn::Lt(u, all(image.columns))),
                                   hn::And(hn::Gt(high, all(-1)), hn::Lt(low, all(image.rows))));
      const auto store_index = [&](auto index, int32_t* to) HWY_ATTR {
        hn::StoreU(hn::DemoteTo(indices, hn::IfThenElseZero(is_seen, index)), indices, to + at);
      };

      // Starting on a whole vector keeps the loads and stores of the blend aligned.
      const auto begin = hn::Mul(hn::Floor(hn::Mul(hn::Sub(hn::Floor(low), all(2)), all(1.0 / lanes()))), all(lanes()));
      const auto column = hn::Floor(u), weight = hn::Mul(magnification, magnification);
      const auto right_weight = hn::Mul(weight, hn::Sub(u, column));
      store_index(all(1), is_seen_), store_index(column, column_);
      store_index(begin, begin_), store_index(hn::Add(hn::Floor(high), all(4)), end_);
      hn::StoreU(hn::DemoteTo(singles, hn::Sub(weight, right_weight)), singles, left_weight_ + at);
      hn::StoreU(hn::DemoteTo(singles, right_weight), singles, right_weight_ + at);
      hn::StoreU(hn::Sub(v, begin), doubles, first_ + at), hn::StoreU(step, doubles, step_ + at);
    }
  }

  HWY_INLINE void blend(const Image& image, int line, float* buffer) const {
    const Range wanted{begin_[line], end_[line]}, present = intersection(wanted, {0, image.rows});
    const Floats left_weight = hn::Set(floats, left_weight_[line]), right_weight = hn::Set(floats, right_weight_[line]);
    const float *left = image.column(column_[line]) + present.begin, *right = left + image.pitch;
    float* blended = buffer + (present.begin - wanted.begin);
    if (blended != buffer) clear(buffer, blended);
#pragma GCC unroll 2
    for (int64_t row = 0; row < present.size(); row += lanes()) {
      const Floats from_left = hn::Mul(left_weight, hn::Load(floats, left + row));
      hn::Store(hn::MulAdd(right_weight, hn::Load(floats, right + row), from_left), floats, blended + row);
    }
    if (present.end != wanted.end) clear(blended + present.size(), buffer + wanted.size());
  }

  /// Clears at least a vector. At the central plane every line of a slab needs just that, and a call would be slow.
  static HWY_INLINE void clear(float* begin, float* end) {
    hn::StoreU(hn::Zero(floats), floats, begin);
    if (end - begin > lanes()) std::fill(begin + lanes(), end, 0.0F);
  }

  int count_;
  int64_t stride_;
  alignas(64) int32_t is_seen_[most], column_[most];
  alignas(64) int32_t begin_[most], end_[most];  ///< The rows that a line wants.
  alignas(64) float left_weight_[most], right_weight_[most];
  alignas(64) double first_[most], step_[most];  ///< In rows, from the first one that is wanted.
};

}  // namespace twinvox::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
