// Linear interpolation of a vector of nearby positions in an array, without gathers where they are close.
// Highway includes this once for each instruction set.
#if defined(TWINVOX_CPU_ROW_LOOKUP_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TWINVOX_CPU_ROW_LOOKUP_INL_H
#undef TWINVOX_CPU_ROW_LOOKUP_INL_H
#else
#define TWINVOX_CPU_ROW_LOOKUP_INL_H
#endif

#include <hwy/highway.h>

#include <cmath>
#include <type_traits>

HWY_BEFORE_NAMESPACE();
namespace twinvox::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

constexpr int most_lanes = 16;
// Highway 0.16 does not cap its scalar target by itself.
using FloatTag = hn::CappedTag<float, HWY_MIN(most_lanes, HWY_LANES(float))>;
using IntTag = hn::RebindToSigned<FloatTag>;
using Floats = hn::Vec<FloatTag>;
using Ints = hn::Vec<IntTag>;
constexpr FloatTag floats;
constexpr IntTag ints;

HWY_INLINE int lanes() { return static_cast<int>(hn::Lanes(floats)); }
HWY_INLINE Floats splat(double value) { return hn::Set(floats, static_cast<float>(value)); }
HWY_INLINE Floats lerp(Floats from, Floats to, Floats fraction) {
  return hn::MulAdd(fraction, hn::Sub(to, from), from);
}
HWY_INLINE Floats tent(Floats distance) { return hn::Max(hn::Sub(splat(1), hn::Abs(distance)), hn::Zero(floats)); }
HWY_INLINE void accumulate(float* sums, Floats weight, Floats values) {
  hn::Store(hn::MulAdd(weight, values, hn::Load(floats, sums)), floats, sums);
}

/// Lane k gets the value at k + shift[k], for shifts from −1 to 1: three loads, and no permutation.
HWY_INLINE Floats interpolate_nearby(const float* values, Floats shift) {
  const Floats neighbour = hn::IfNegativeThenElse(shift, hn::LoadU(floats, values - 1), hn::LoadU(floats, values + 1));
  return lerp(hn::LoadU(floats, values), neighbour, hn::Abs(shift));
}

/// values[index], for indices within `Vectors` vectors.
template <int Vectors>
HWY_INLINE Floats look_up(const float* values, Ints index) {
  const auto within = hn::IndicesFromVec(floats, Vectors == 1 ? index : hn::And(index, hn::Set(ints, lanes() - 1)));
  Floats found = hn::TableLookupLanes(hn::LoadU(floats, values), within);
  for (int start = lanes(); start < Vectors * lanes(); start += lanes()) {
    const auto beyond = hn::RebindMask(floats, hn::Gt(index, hn::Set(ints, start - 1)));
    found = hn::IfThenElse(beyond, hn::TableLookupLanes(hn::LoadU(floats, values + start), within), found);
  }
  return found;
}

/// values[first + index]. Unless the indices lie within two vectors, they are held to one place outside the values.
template <bool IsNear>
HWY_INLINE Floats values_at(const float* values, int64_t length, int64_t first, Ints index) {
  if constexpr (IsNear) return look_up<2>(values + first, index);
  const Ints place = hn::Add(index, hn::Set(ints, static_cast<int32_t>(first)));
  const Ints held = hn::Min(hn::Max(place, hn::Set(ints, -1)), hn::Set(ints, static_cast<int32_t>(length)));
  return hn::GatherIndex(floats, values, held);
}

/// Calls `use` with whether a vector of positions, the first and last at most `span` apart, stays within two vectors.
template <typename Use>
HWY_INLINE void with_nearness(double span, const Use& use) {
  constexpr double rounding = 0.01;
  if (lanes() > 1 && span + (1 + rounding) < 2 * lanes()) {
    use(std::true_type());
  } else {
    use(std::false_type());
  }
}

template <int Vectors>
HWY_INLINE Floats interpolate_within(const float* values, Ints index, Floats fraction) {
  return lerp(look_up<Vectors>(values, index), look_up<Vectors>(values + 1, index), fraction);
}

/// Stands for interpolate_nearby where a number of vectors is expected.
constexpr int nearby = 0;
constexpr int most_vectors = 6;

/// Calls `use` with the cheapest lookup, as a compile-time number of vectors, for positions whose distance from lane
/// to lane lies between two steps. Returns false if they are too far apart for any.
template <typename Use>
HWY_INLINE bool with_lookup(double step, double other_step, const Use& use) {
  constexpr double margin = 1e-3;
  const double gaps = lanes() - 1;
  const double span = gaps * std::max(std::abs(step), std::abs(other_step)) + 1 + margin;
  if (gaps * std::max(std::abs(step - 1), std::abs(other_step - 1)) <= 1 - margin) {
    use(std::integral_constant<int, nearby>());
  } else if (span <= lanes()) {
    use(std::integral_constant<int, 1>());
  } else if (span <= 2 * lanes()) {
    use(std::integral_constant<int, 2>());
  } else if (span <= 4 * lanes()) {
    use(std::integral_constant<int, 4>());
  } else if (span <= most_vectors * lanes()) {
    use(std::integral_constant<int, most_vectors>());
  } else {
    return false;
  }
  return true;
}

}  // namespace twinvox::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
