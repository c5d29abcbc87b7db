// Moves between cells, which each hold four corners side by side, and four vectors, which each hold one corner of
// several cells. Highway includes this once for each instruction set.
#if defined(TWINVOX_CPU_CELL_CORNERS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TWINVOX_CPU_CELL_CORNERS_INL_H
#undef TWINVOX_CPU_CELL_CORNERS_INL_H
#else
#define TWINVOX_CPU_CELL_CORNERS_INL_H
#endif

#include <hwy/highway.h>

#include <cstdint>

HWY_BEFORE_NAMESPACE();
namespace twinvox::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

constexpr int corners = 4;
/// Each lane costs a load of its own, so wider vectors would gain little.
constexpr int cell_lanes = HWY_TARGET == HWY_SCALAR ? 1 : HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2 ? 8 : corners;
using CellTag = hn::CappedTag<float, cell_lanes>;
using CellFloats = hn::Vec<CellTag>;
constexpr CellTag cell_floats;

/// An offset counts pairs of floats, since an address can scale it by no more than 8.
template <typename Float>
HWY_INLINE Float* cell_at(Float* cells, uint32_t offset) {
  return cells + 2 * size_t{offset};
}

#if HWY_TARGET == HWY_SCALAR

HWY_INLINE void load_corners(const float* cells, const uint32_t* offsets, CellFloats& v0, CellFloats& v1,
                             CellFloats& v2, CellFloats& v3) {
  const float* corner = cell_at(cells, *offsets);
  for (CellFloats* value : {&v0, &v1, &v2, &v3}) *value = hn::Set(cell_floats, *corner++);
}

HWY_INLINE void store_corners(float* cells, CellFloats v0, CellFloats v1, CellFloats v2, CellFloats v3) {
  for (const CellFloats value : {v0, v1, v2, v3}) *cells++ = hn::GetLane(value);
}

HWY_INLINE void add_to_corners(float* cells, const uint32_t* offsets, CellFloats v0, CellFloats v1, CellFloats v2,
                               CellFloats v3) {
  float* corner = cell_at(cells, *offsets);
  for (const CellFloats value : {v0, v1, v2, v3}) *corner++ += hn::GetLane(value);
}

#else

constexpr hn::CappedTag<float, corners> one_cell;

/// Transposes each block of four lanes.
HWY_INLINE void transpose_corners(CellFloats& v0, CellFloats& v1, CellFloats& v2, CellFloats& v3) {
  const hn::Repartition<double, CellTag> pairs;
  const auto low01 = hn::BitCast(pairs, hn::InterleaveLower(cell_floats, v0, v1));
  const auto low23 = hn::BitCast(pairs, hn::InterleaveLower(cell_floats, v2, v3));
  const auto high01 = hn::BitCast(pairs, hn::InterleaveUpper(cell_floats, v0, v1));
  const auto high23 = hn::BitCast(pairs, hn::InterleaveUpper(cell_floats, v2, v3));
  v0 = hn::BitCast(cell_floats, hn::InterleaveLower(pairs, low01, low23));
  v1 = hn::BitCast(cell_floats, hn::InterleaveUpper(pairs, low01, low23));
  v2 = hn::BitCast(cell_floats, hn::InterleaveLower(pairs, high01, high23));
  v3 = hn::BitCast(cell_floats, hn::InterleaveUpper(pairs, high01, high23));
}

/// One cell for each block: that of the first offset, and of the fifth.
template <typename Tag>
HWY_INLINE hn::Vec<Tag> load_cells(Tag tag, const float* cells, const uint32_t* offsets) {
  const auto first = hn::Load(one_cell, cell_at(cells, offsets[0]));
  if constexpr (hn::MaxLanes(Tag()) == corners) {
    return first;
  } else {
    return hn::Combine(tag, hn::Load(one_cell, cell_at(cells, offsets[corners])), first);
  }
}

template <typename Tag>
HWY_INLINE void add_to_cells(Tag /*tag*/, float* cells, const uint32_t* offsets, hn::Vec<Tag> values) {
  if constexpr (hn::MaxLanes(Tag()) == corners) {
    float* const cell = cell_at(cells, *offsets);
    hn::Store(hn::Add(values, hn::Load(one_cell, cell)), one_cell, cell);
  } else {
    add_to_cells(one_cell, cells, offsets, hn::LowerHalf(hn::Half<Tag>(), values));
    add_to_cells(one_cell, cells, offsets + corners, hn::UpperHalf(hn::Half<Tag>(), values));
  }
}

HWY_INLINE void load_corners(const float* cells, const uint32_t* offsets, CellFloats& v0, CellFloats& v1,
                             CellFloats& v2, CellFloats& v3) {
  v0 = load_cells(cell_floats, cells, offsets);
  v1 = load_cells(cell_floats, cells, offsets + 1);
  v2 = load_cells(cell_floats, cells, offsets + 2);
  v3 = load_cells(cell_floats, cells, offsets + 3);
  transpose_corners(v0, v1, v2, v3);
}

/// Into consecutive cells. Highway 0.16 interleaves only bytes.
HWY_INLINE void store_corners(float* cells, CellFloats v0, CellFloats v1, CellFloats v2, CellFloats v3) {
  transpose_corners(v0, v1, v2, v3);
  const auto store = [cells](int64_t vector, CellFloats values)
                         HWY_ATTR { hn::StoreU(values, cell_floats, cells + vector * cell_lanes); };
  constexpr bool has_two_blocks = cell_lanes > corners;
  store(0, has_two_blocks ? hn::ConcatLowerLower(cell_floats, v1, v0) : v0);
  store(1, has_two_blocks ? hn::ConcatLowerLower(cell_floats, v3, v2) : v1);
  store(2, has_two_blocks ? hn::ConcatUpperUpper(cell_floats, v1, v0) : v2);
  store(3, has_two_blocks ? hn::ConcatUpperUpper(cell_floats, v3, v2) : v3);
}

/// Lanes may share a cell.
HWY_INLINE void add_to_corners(float* cells, const uint32_t* offsets, CellFloats v0, CellFloats v1, CellFloats v2,
                               CellFloats v3) {
  transpose_corners(v0, v1, v2, v3);
  add_to_cells(cell_floats, cells, offsets, v0);
  add_to_cells(cell_floats, cells, offsets + 1, v1);
  add_to_cells(cell_floats, cells, offsets + 2, v2);
  add_to_cells(cell_floats, cells, offsets + 3, v3);
}

#endif

/// For consecutive cells of two lines, the sum of the four corners that meet between each cell and the next.
HWY_INLINE CellFloats sum_corners(const float* below, const float* above) {
#if HWY_TARGET == HWY_SCALAR
  return hn::Set(cell_floats, (below[3] + above[1]) + (below[6] + above[4]));
#else
  const auto sums = [&](int64_t vector) HWY_ATTR {
    const auto from = [&](const float* first) HWY_ATTR { return hn::LoadU(cell_floats, first + vector * cell_lanes); };
    return hn::Add(hn::Add(from(below + 3), from(above + 1)), hn::Add(from(below + 6), from(above + 4)));
  };
  return hn::ConcatEven(cell_floats, hn::ConcatEven(cell_floats, sums(3), sums(2)),
                        hn::ConcatEven(cell_floats, sums(1), sums(0)));
#endif
}

}  // namespace twinvox::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
