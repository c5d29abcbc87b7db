#include "cpu/backproject.h"

#include <algorithm>

#include "core/parallel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/backproject.cpp"
#include <hwy/foreach_target.h>

#include "cpu/row_lookup_inl.h"

HWY_BEFORE_NAMESPACE();
namespace twinvox::cpu::HWY_NAMESPACE {
namespace {

constexpr int tile_x = 16, tile_z = 8, tile_slices = 256;

struct Image {
  const float* pixels;
  int64_t pitch;
  int columns, rows;

  const float* column(int64_t index) const { return pixels + index * pitch; }
};

/// A line of voxels along the rotation axis: the pixel map's u, v and w at slice 0, and their change per slice.
struct Line {
  Vec3 start, step;
  int slices;  ///< A whole number of vectors.
  float* sums;
};

HWY_INLINE void add_to(float* sums, Floats values) { hn::Store(hn::Add(hn::Load(floats, sums), values), floats, sums); }

/// For lines that reach the plane of the source, where nothing can be assumed.
void add_voxel_by_voxel(const Image& image, const Line& line) {
  for (int slice = 0; slice < line.slices; ++slice) {
    const Vec3 at = line.start + slice * line.step;
    const double u = at.x / at.z, v = at.y / at.z;
    if (!(at.z > min_depth && u > -1 && u < image.columns && v > -1 && v < image.rows)) continue;
    const double column = std::floor(u), row = std::floor(v);
    const float value = interpolate(static_cast<int>(column), static_cast<int>(row), static_cast<float>(u - column),
                                    static_cast<float>(v - row), image.columns, image.rows,
                                    [&](int c, int r) { return image.column(c)[r]; });
    line.sums[slice] += static_cast<float>(value / (at.z * at.z));
  }
}

/// Adds `rows` at positions first + step · slice. The positions advance in 32.32 fixed point, which is exact.
template <int Vectors>
HWY_INLINE void add_evenly_spaced(const float* rows, double first, double step, const Line& line) {
  const int width = lanes(), slices = line.slices;
  float* HWY_RESTRICT sums = line.sums;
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

/// The line falls between two columns of an upright detector: blend them once, then interpolate along the rows.
/// Returns false if the slices are too many rows apart.
HWY_INLINE bool add_upright(const Image& image, const Line& line) {
  const double magnification = 1 / line.start.z;
  const double u = line.start.x * magnification, v = line.start.y * magnification, step = line.step.y * magnification;
  const double last_v = v + step * (line.slices - 1);
  if (!(u > -1 && u < image.columns && std::max(v, last_v) > -1 && std::min(v, last_v) < image.rows)) return true;
  if (std::abs(step) > most_vectors) return false;

  const Range wanted{static_cast<int64_t>(std::floor(std::min(v, last_v))) - 2,
                     static_cast<int64_t>(std::floor(std::max(v, last_v))) + 4};
  const Range present = intersection(wanted, {0, image.rows});
  const double column = std::floor(u), weight = magnification * magnification;
  const Floats right_weight = splat(weight * (u - column)), left_weight = splat(weight * (1 - (u - column)));
  const float* left = image.column(static_cast<int64_t>(column)) + present.begin;
  const float* right = left + image.pitch;

  HWY_ALIGN float buffer[(tile_slices + 32) * most_vectors];
  float* blended = buffer + (present.begin - wanted.begin);
  if (blended != buffer) std::fill(buffer, blended, 0.0F);
  for (int64_t row = 0; row < present.size(); row += lanes()) {
    const Floats from_left = hn::Mul(left_weight, hn::LoadU(floats, left + row));
    hn::StoreU(hn::MulAdd(right_weight, hn::LoadU(floats, right + row), from_left), floats, blended + row);
  }
  if (present.end != wanted.end) std::fill(blended + present.size(), buffer + wanted.size(), 0.0F);
  return with_lookup(step, step, [&](auto vectors) HWY_ATTR {
    add_evenly_spaced<decltype(vectors)::value>(buffer, v - static_cast<double>(wanted.begin), step, line);
  });
}

/// Where each voxel of a line falls, counted from a pixel near the middle so that floats are precise enough.
struct Path {
  HWY_ALIGN float u[tile_slices], v[tile_slices], weight[tile_slices];
  int column, row;
};

HWY_INLINE Floats gather_bilinear(const Image& image, const Path& path, int slice) {
  const Floats u =
      hn::Clamp(hn::Load(floats, path.u + slice), splat(-1 - path.column), splat(image.columns - path.column));
  const Floats v = hn::Clamp(hn::Load(floats, path.v + slice), splat(-1 - path.row), splat(image.rows - path.row));
  const Floats column = hn::Floor(u), row = hn::Floor(v);
  const Ints columns = hn::ConvertTo(ints, column);
  const int first_column = hn::GetLane(columns);
  const Ints index =
      hn::Add(hn::Mul(hn::Sub(columns, hn::Set(ints, first_column)), hn::Set(ints, static_cast<int>(image.pitch))),
              hn::ConvertTo(ints, row));
  const auto along_rows = [&](const float* pixels) HWY_ATTR {
    return lerp(hn::GatherIndex(floats, pixels, index), hn::GatherIndex(floats, pixels + 1, index), hn::Sub(v, row));
  };
  const float* left = image.column(path.column + first_column) + path.row;
  return lerp(along_rows(left), along_rows(left + image.pitch), hn::Sub(u, column));
}

/// Under a small tilt a vector of voxels still falls among two or three columns, so lookups serve in each.
template <int Vectors>
HWY_INLINE void add_along_path(const Image image, const Path& path, const Line line) {
  const int last = lanes() - 1;
  const auto first_row = static_cast<float>(-path.row), last_row = static_cast<float>(image.rows - 1 - path.row);
  for (int slice = 0; slice < line.slices; slice += lanes()) {
    const float low_v = std::min(path.v[slice], path.v[slice + last]);
    const float high_v = std::max(path.v[slice], path.v[slice + last]);
    const float low_u = std::floor(std::min(path.u[slice], path.u[slice + last]));
    const float column_span = std::max(path.u[slice], path.u[slice + last]) - low_u;
    const int column = path.column + static_cast<int>(low_u);
    const Floats weight = hn::Load(floats, path.weight + slice);
    if (HWY_UNLIKELY(low_v < first_row || high_v > last_row || column < -1 || column >= image.columns ||
                     column_span >= 2)) {
      const bool misses = high_v < first_row - 1 || low_v > last_row + 1 || column >= image.columns ||
                          static_cast<float>(column) + column_span < -1;
      if (!misses) add_to(line.sums + slice, hn::Mul(weight, gather_bilinear(image, path, slice)));
      continue;
    }
    const float row =
        Vectors == nearby ? std::rint(0.5F * (low_v + high_v - static_cast<float>(last))) : std::floor(low_v);
    const Floats v = hn::Load(floats, path.v + slice);
    const auto along_rows = [&](const float* pixels) HWY_ATTR {
      if constexpr (Vectors == nearby) {
        return interpolate_nearby(pixels, hn::Sub(v, hn::Add(splat(row), hn::Iota(floats, 0))));
      } else {
        const Floats whole = hn::Floor(v);
        return interpolate_within<Vectors>(pixels, hn::ConvertTo(ints, hn::Sub(whole, splat(row))), hn::Sub(v, whole));
      }
    };
    const float* left = image.column(column) + path.row + static_cast<int>(row);
    const Floats across = hn::Sub(hn::Load(floats, path.u + slice), splat(low_u));
    const Floats middle = along_rows(left + image.pitch);
    Floats neighbour = along_rows(left);
    const Floats from_middle = hn::Sub(across, splat(1));
    if (column_span > 1) neighbour = hn::IfNegativeThenElse(from_middle, neighbour, along_rows(left + 2 * image.pitch));
    const Floats value = lerp(middle, neighbour, hn::Abs(from_middle));
    hn::Store(hn::MulAdd(weight, value, hn::Load(floats, line.sums + slice)), floats, line.sums + slice);
  }
}

HWY_INLINE void add_tilted(const Image& image, const Line& line) {
  const double half = 0.5 * (line.slices - 1);
  const Vec3 middle = line.start + half * line.step;
  const double magnification = 1 / middle.z, nearing = line.step.z * magnification;
  const double u = middle.x * magnification, v = middle.y * magnification;
  const double u_step = line.step.x * magnification - u * nearing, v_step = line.step.y * magnification - v * nearing;
  const double stretch = half * std::abs(nearing);
  constexpr double far = 1 << 22;
  if (!(stretch < 0.5 && std::abs(u) + std::abs(v) + 2 * half * (std::abs(u_step) + std::abs(v_step)) < far)) {
    return add_voxel_by_voxel(image, line);
  }

  Path path;
  path.column = static_cast<int>(u);
  path.row = static_cast<int>(v);
  Floats distance = hn::Iota(floats, static_cast<float>(-half));
  for (int slice = 0; slice < line.slices; slice += lanes(), distance = hn::Add(distance, splat(lanes()))) {
    const Floats zoom = hn::Div(splat(1), hn::MulAdd(distance, splat(nearing), splat(1)));
    const Floats along = hn::Mul(distance, zoom);
    hn::Store(hn::MulAdd(along, splat(u_step), splat(u - path.column)), floats, path.u + slice);
    hn::Store(hn::MulAdd(along, splat(v_step), splat(v - path.row)), floats, path.v + slice);
    hn::Store(hn::Mul(hn::Mul(zoom, zoom), splat(magnification * magnification)), floats, path.weight + slice);
  }
  const auto add = [&](auto vectors) HWY_ATTR { add_along_path<decltype(vectors)::value>(image, path, line); };
  // Bounds on the step of v, which is v_step / (1 ± stretch)² at the ends.
  if (with_lookup(v_step * (1 - 2 * stretch), v_step * (1 + 6 * stretch), add)) return;
  for (int slice = 0; slice < line.slices; slice += lanes()) {
    add_to(line.sums + slice, hn::Mul(hn::Load(floats, path.weight + slice), gather_bilinear(image, path, slice)));
  }
}

void backproject_tile(const Slab& slab, std::span<const ViewTerms> views, const FilteredLayout& layout,
                      const float* filtered, const Box& tile, float* voxels) {
  const auto slices = static_cast<int>(round_up(tile[1].size(), lanes()));
  // The extra vector keeps the lines of a tile from sharing cache sets.
  const int64_t line_stride = slices + 16;
  HWY_ALIGN float sums[tile_x * tile_z * (tile_slices + 16)];
  std::fill_n(sums, tile[0].size() * tile[2].size() * line_stride, 0.0F);

  for (int slot = 0; slot < std::ssize(views); ++slot) {
    const PixelMap& map = views[slot].pixel;
    const Image image{filtered + layout.view_offset(slot), layout.pitch, layout.columns,
                      static_cast<int>(slab.filtered_rows.size())};
    const Vec3 per_x{map.u.slope.x, map.v.slope.x, map.w.slope.x};
    Line line{.step = {map.u.slope.y, map.v.slope.y, map.w.slope.y}, .slices = slices, .sums = sums};
    const bool upright = is_upright(map);
    for (int64_t z = tile[2].begin; z < tile[2].end; ++z) {
      const Vec3 index = to_vector({tile[0].begin, tile[1].begin, z});
      line.start = {map.u(index), map.v(index), map.w(index)};
      for (int64_t x = 0; x < tile[0].size(); ++x, line.start = line.start + per_x, line.sums += line_stride) {
        if (std::min(line.start.z, line.start.z + slices * line.step.z) <= min_depth) {
          add_voxel_by_voxel(image, line);
        } else if (!upright || !add_upright(image, line)) {
          add_tilted(image, line);
        }
      }
    }
  }

  for (int64_t z = 0; z < tile[2].size(); ++z) {
    for (int64_t y = 0; y < tile[1].size(); ++y) {
      float* row =
          voxels + slab.first_voxel + (tile[2].begin + z) * slab.stride[2] + (tile[1].begin + y) * slab.stride[1];
      for (int64_t x = 0; x < tile[0].size(); ++x) {
        row[(tile[0].begin + x) * slab.stride[0]] += sums[(z * tile[0].size() + x) * line_stride + y];
      }
    }
  }
}

}  // namespace

void backproject(const Slab& slab, std::span<const ViewTerms> views, const FilteredLayout& layout,
                 const float* filtered, float* voxels) {
  const int64_t thickness = round_up(divide_up(slab.size[1], divide_up(slab.size[1], tile_slices)), 16);
  const auto xs = split({0, slab.size[0]}, tile_x), ys = split({0, slab.size[1]}, thickness);
  const auto zs = split({0, slab.size[2]}, tile_z);
  parallel_for(std::ssize(xs) * std::ssize(zs) * std::ssize(ys), [&](int64_t index) {
    const Box tile{xs[index % xs.size()], ys[index / xs.size() / zs.size()], zs[index / xs.size() % zs.size()]};
    backproject_tile(slab, views, layout, filtered, tile, voxels);
  });
}

}  // namespace twinvox::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace twinvox::cpu {

HWY_EXPORT(backproject);

void backproject(const Slab& slab, std::span<const ViewTerms> views, const FilteredLayout& layout,
                 const float* filtered, float* voxels) {
  HWY_DYNAMIC_DISPATCH(backproject)(slab, views, layout, filtered, voxels);
}

}  // namespace twinvox::cpu
#endif
