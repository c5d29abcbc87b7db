// Backprojection into a few slices, with the lanes across the rotation axis.
#include "cpu/ct/fdk_pipeline.h"

#include <algorithm>
#include <bit>

#include "core/interval.h"
#include "core/parallel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/ct/backproject_slices.cpp"
#include <hwy/foreach_target.h>

#include "cpu/ct/voxel_line_inl.h"

HWY_BEFORE_NAMESPACE();
namespace twinvox::cpu::HWY_NAMESPACE {
namespace {

constexpr int patch_x = 64, patch_z = 32;
constexpr int most_blended_rows = 8;  // With more, gathers are quicker.
constexpr double rounding = 1e-3;     // In pixels.

struct RowImage {
  const float* pixels;
  int64_t pitch;
  int columns, rows;
};

/// A patch of one slice as a view sees it. Pixels count from one near its corner, so that floats keep their digits.
struct Patch {
  Vec3 corner, per_x, per_z;  ///< Of the pixel map's u, v and w.
  int width, depth;           ///< The width is a whole number of vectors.
  float* sums;
  int64_t column = 0, row = 0;

  /// Calls `value(u, v)` for each vector, and adds the result with FDK's weight.
  template <typename Value>
  HWY_INLINE void add(const RowImage& image, const Value& value) const {
    const Floats first = splat(-1 - column), last = splat(image.columns - column);
    const Floats u_step = splat(per_x.x), v_step = splat(per_x.y), w_step = splat(per_x.z);
    for (int z = 0; z < depth; ++z) {
      const Vec3 start = corner + z * per_z;
      const Floats u_start = splat(start.x), v_start = splat(start.y), w_start = splat(start.z);
      Floats x = hn::Iota(floats, 0);
      for (int at = 0; at < width; at += lanes(), x = hn::Add(x, splat(lanes()))) {
        const Floats scale = hn::Div(splat(1), hn::MulAdd(x, w_step, w_start));
        const Floats u = hn::Min(hn::Max(hn::Mul(hn::MulAdd(x, u_step, u_start), scale), first), last);
        accumulate(sums + int64_t{z} * patch_x + at, hn::Mul(scale, scale),
                   value(u, hn::Mul(hn::MulAdd(x, v_step, v_start), scale)));
      }
    }
  }
};

/// For patches that reach the plane of the source, where nothing can be assumed.
void add_each_voxel(const RowImage& image, const Patch& patch) {
  for (int z = 0; z < patch.depth; ++z) {
    for (int x = 0; x < patch.width; ++x) {
      patch.sums[z * patch_x + x] +=
          backprojected(patch.corner + x * patch.per_x + z * patch.per_z, image.columns, image.rows,
                        [&](int column, int row) { return image.pixels[row * image.pitch + column]; });
    }
  }
}

void add_gathered(const RowImage& image, const Patch& patch) {
  const Floats first = splat(-1 - patch.row), last = splat(image.rows - patch.row);
  const Ints pitch = hn::Set(ints, static_cast<int32_t>(image.pitch));
  const float* origin = image.pixels + patch.row * image.pitch + patch.column;
  patch.add(image, [&](Floats u, Floats any_v) HWY_ATTR {
    const Floats v = hn::Min(hn::Max(any_v, first), last), column = hn::Floor(u), row = hn::Floor(v);
    const Ints index = hn::Add(hn::Mul(hn::ConvertTo(ints, row), pitch), hn::ConvertTo(ints, column));
    const auto along = [&](const float* line) HWY_ATTR {
      return lerp(hn::GatherIndex(floats, line, index), hn::GatherIndex(floats, line + 1, index), hn::Sub(u, column));
    };
    return lerp(along(origin), along(origin + image.pitch), hn::Sub(v, row));
  });
}

/// Where the lanes of a vector fall.
struct Footprint {
  int back;             ///< They lie at most this many columns left of the first lane,
  float above;          ///< and this many rows above it.
  int rows;             ///< Those of the whole patch.
  int count;            ///< How many of them a vector blends.
  bool is_between_two;  ///< Whether the whole patch lies between its first two rows.
};

template <int Vectors>
HWY_INLINE void add_blended(const RowImage& image, const Patch& patch, const Footprint lanes_at) {
  const float* origin = image.pixels + patch.row * image.pitch + patch.column;
  struct Window {
    const float* first;
    Ints index;
    Floats fraction;
  };
  const auto window_at = [&](Floats u) HWY_ATTR {
    // Adding this leaves a whole number in the low bits, which is quicker than a conversion that guards against
    // overflow.
    constexpr float shifter = 0x1.8p23F;
    const Floats column = hn::Floor(u);
    const Ints bits = hn::BitCast(ints, hn::Add(column, hn::Set(floats, shifter)));
    const int32_t left = hn::GetLane(bits) - lanes_at.back;
    return Window{origin + (left - std::bit_cast<int32_t>(shifter)), hn::Sub(bits, hn::Set(ints, left)),
                  hn::Sub(u, column)};
  };
  if (lanes_at.is_between_two) {
    return patch.add(image, [&](Floats u, Floats v) HWY_ATTR {
      const auto [line, index, fraction] = window_at(u);
      return lerp(interpolate_within<Vectors>(line, index, fraction),
                  interpolate_within<Vectors>(line + image.pitch, index, fraction), v);
    });
  }
  patch.add(image, [&](Floats u, Floats v) HWY_ATTR {
    const auto [first, index, fraction] = window_at(u);
    const int row = std::clamp(static_cast<int>(hn::GetLane(v) - lanes_at.above), 0, lanes_at.rows - lanes_at.count);
    const float* line = first + row * image.pitch;
    Floats sum = hn::Zero(floats), below = hn::Sub(v, hn::Set(floats, static_cast<float>(row)));
    for (int done = 0; done < lanes_at.count; ++done, line += image.pitch, below = hn::Sub(below, splat(1)))
      sum = hn::MulAdd(tent(below), interpolate_within<Vectors>(line, index, fraction), sum);
    return sum;
  });
}

void add_view(const RowImage& image, Patch patch) {
  Interval u, v, w;
  for (const int z : {0, patch.depth - 1}) {
    for (const int x : {0, patch.width - 1}) {
      const Vec3 at = patch.corner + x * patch.per_x + z * patch.per_z;
      u.add(at.x / at.z), v.add(at.y / at.z), w.add(at.z);
    }
  }
  constexpr double most_depth_ratio = 2;
  if (w.low <= min_depth || w.high > most_depth_ratio * w.low) return add_each_voxel(image, patch);
  if (!(u.high > -1 && u.low < image.columns && v.high > -1 && v.low < image.rows)) return;

  // How far a vector's other lanes may lie from its first.
  const auto reach_of = [&](double slope, const Interval& pixels) {
    Interval reach{0, 0};
    for (const double pixel : {pixels.low, pixels.high})
      for (const double depth : {w.low, w.high}) reach.add((lanes() - 1) * (slope - pixel * patch.per_x.z) / depth);
    return Interval{reach.low - rounding, reach.high + rounding};
  };
  const Interval across = reach_of(patch.per_x.x, u), down = reach_of(patch.per_x.y, v);
  const auto within = [](double pixel, int count) { return static_cast<int64_t>(std::clamp(pixel, 0.0, count - 1.0)); };
  patch.column = within((u.low + u.high) / 2, image.columns), patch.row = within(v.low, image.rows);
  for (Vec3* terms : {&patch.corner, &patch.per_x, &patch.per_z})
    *terms = *terms - terms->z * to_vector({patch.column, patch.row, 0});

  const auto rows = static_cast<int>(within(std::ceil(v.high), image.rows) + 1 - patch.row);
  const double back = std::ceil(-across.low), span = back + std::ceil(across.high) + 1;
  const double count = std::min(static_cast<double>(rows), std::ceil(down.length()) + 2);
  if (count > most_blended_rows || span > 4 * lanes()) return add_gathered(image, patch);
  const Footprint lanes_at{static_cast<int>(back), static_cast<float>(-down.low), rows, static_cast<int>(count),
                           rows == 2 && v.low >= 0 && v.high <= image.rows - 1};
  if (span <= lanes()) return add_blended<1>(image, patch, lanes_at);
  if (span <= 2 * lanes()) return add_blended<2>(image, patch, lanes_at);
  add_blended<4>(image, patch, lanes_at);
}

}  // namespace

void backproject_slices(const Slab& slab, std::span<const ViewTerms> views, const ColumnLayout& layout,
                        const float* filtered, float* voxels) {
  // Where a voxel spans many pixels, smaller patches keep the coordinates short, and so precise.
  const auto& [columns, rows, depth] = views.front().pixel;
  const double pixels_per_voxel =
      std::hypot(columns.slope.x, columns.slope.z) / std::max(depth(0.5 * to_vector(slab.size)), double{min_depth});
  const int shrink = pixels_per_voxel > 12 ? 4 : pixels_per_voxel > 6 ? 2 : 1;
  const auto xs = split({0, slab.size[0]}, patch_x / shrink), zs = split({0, slab.size[2]}, patch_z / shrink / shrink);
  parallel_for(std::ssize(xs) * std::ssize(zs) * slab.size[1], [&](int64_t task) {
    const int64_t y = task % slab.size[1], place = task / slab.size[1];
    const Range across = xs[place % xs.size()], along = zs[place / xs.size()];
    const Vec3 index = to_vector({across.begin, y, along.begin});
    HWY_ALIGN float sums[patch_x * patch_z] = {};
    for (int slot = 0; slot < std::ssize(views); ++slot) {
      const auto& [u, v, w] = views[slot].pixel;
      add_view({filtered + layout.view_offset(slot) + RowByRow(layout).origin(), RowByRow(layout).pitch, layout.columns,
                static_cast<int>(slab.filtered_rows.size())},
               {.corner = {u(index), v(index), w(index)},
                .per_x = {u.slope.x, v.slope.x, w.slope.x},
                .per_z = {u.slope.z, v.slope.z, w.slope.z},
                .width = static_cast<int>(round_up(across.size(), lanes())),
                .depth = static_cast<int>(along.size()),
                .sums = sums});
    }
    for (int64_t z = 0; z < along.size(); ++z) {
      float* row = voxels + slab.first_voxel + (along.begin + z) * slab.stride[2] + y * slab.stride[1];
      for (int64_t x = 0; x < across.size(); ++x) row[(across.begin + x) * slab.stride[0]] += sums[z * patch_x + x];
    }
  });
}

}  // namespace twinvox::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace twinvox::cpu {

HWY_EXPORT(backproject_slices);

void backproject_slices(const Slab& slab, std::span<const ViewTerms> views, const ColumnLayout& layout,
                        const float* filtered, float* voxels) {
  HWY_DYNAMIC_DISPATCH(backproject_slices)(slab, views, layout, filtered, voxels);
}

}  // namespace twinvox::cpu
#endif
