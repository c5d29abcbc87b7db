// Backprojection of a line of voxels that falls across the columns of the detector.
#if defined(TWINVOX_CPU_TILTED_LINE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TWINVOX_CPU_TILTED_LINE_INL_H
#undef TWINVOX_CPU_TILTED_LINE_INL_H
#else
#define TWINVOX_CPU_TILTED_LINE_INL_H
#endif

#include "cpu/ct/voxel_line_inl.h"

HWY_BEFORE_NAMESPACE();
namespace twinvox::cpu::HWY_NAMESPACE {

/// Where the voxels of a line fall, by their distance in slices from its middle. Pixels are counted from one near
/// that middle, so that floats are precise enough.
struct Path {
  int column, row;
  float u, v, u_step, v_step;
  float nearing;  ///< The relative change of depth from slice to slice.
  float weight;

  HWY_INLINE Floats zoom(Floats distance) const {
    return hn::Div(splat(1), hn::MulAdd(distance, splat(nearing), splat(1)));
  }
};

/// Serves any path, and the edges of the detector.
HWY_INLINE void add_by_gathering(const Image& image, const Path& path, Floats distance, float* sums) {
  const Floats zoom = path.zoom(distance), along = hn::Mul(distance, zoom);
  const Floats u = hn::Clamp(hn::MulAdd(along, splat(path.u_step), splat(path.u)), splat(-1 - path.column),
                             splat(image.columns - path.column));
  const Floats v = hn::Clamp(hn::MulAdd(along, splat(path.v_step), splat(path.v)), splat(-1 - path.row),
                             splat(image.rows - path.row));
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
  const Floats value = lerp(along_rows(left), along_rows(left + image.pitch), hn::Sub(u, column));
  add_to(sums, hn::Mul(hn::Mul(hn::Mul(zoom, zoom), splat(path.weight)), value));
}

/// For each vector of voxels on a line: a pixel next to it, and how it lies on the detector.
struct Anchors {
  enum Place { in_one_cell, across_a_column, on_an_edge, outside };

  HWY_ALIGN int32_t offset[tile_slices], place[tile_slices];
  HWY_ALIGN float u[tile_slices], v[tile_slices];  ///< The path's middle, counted from that pixel.
};

template <int Vectors>
HWY_INLINE void find_anchors(const Image& image, const Path& path, int slices, Anchors& anchors) {
  const int last = lanes() - 1;
  const auto beyond = [&](Floats low, Floats high, int first, int end)
                          HWY_ATTR { return hn::Or(hn::Lt(low, splat(first)), hn::Ge(high, splat(end))); };
  for (int vector = 0; vector * lanes() < slices; vector += lanes()) {
    const Floats first =
        hn::MulAdd(hn::Iota(floats, static_cast<float>(vector)), splat(lanes()), splat(-0.5 * (slices - 1)));
    const Floats start = hn::Mul(first, path.zoom(first)),
                 end = hn::Mul(hn::Add(first, splat(last)), path.zoom(hn::Add(first, splat(last))));
    const auto ends = [&](float step, float middle, Floats& low, Floats& high) HWY_ATTR {
      low = hn::MulAdd(step > 0 ? start : end, splat(step), splat(middle));
      high = hn::MulAdd(step > 0 ? end : start, splat(step), splat(middle));
    };
    Floats low_u, high_u, low_v, high_v;
    ends(path.u_step, path.u, low_u, high_u);
    ends(path.v_step, path.v, low_v, high_v);
    const Floats column = hn::Add(hn::Floor(low_u), splat(1));
    const Floats row = Vectors == nearby ? hn::Round(hn::Mul(splat(0.5), hn::Sub(hn::Add(low_v, high_v), splat(last))))
                                         : hn::Floor(low_v);
    hn::Store(hn::Sub(splat(path.u), column), floats, anchors.u + vector);
    hn::Store(hn::Sub(splat(path.v), row), floats, anchors.v + vector);
    const Ints column_offset = hn::Mul(hn::ConvertTo(ints, column), hn::Set(ints, static_cast<int>(image.pitch)));
    hn::Store(hn::Add(column_offset, hn::ConvertTo(ints, row)), ints, anchors.offset + vector);

    const int left = -1 - path.column, right = image.columns - path.column, top = -1 - path.row,
              bottom = image.rows - path.row;
    Floats place = hn::IfThenElseZero(hn::Gt(high_u, column), splat(Anchors::across_a_column));
    place = hn::IfThenElse(hn::Or(beyond(low_u, high_u, left, right), beyond(low_v, high_v, top + 1, bottom)),
                           splat(Anchors::on_an_edge), place);
    place = hn::IfThenElse(hn::Or(beyond(high_u, low_u, left, right), beyond(high_v, low_v, top, bottom)),
                           splat(Anchors::outside), place);
    hn::Store(hn::ConvertTo(ints, place), ints, anchors.place + vector);
  }
}

/// Under a small tilt a vector of voxels still falls among two or three columns, so lookups serve in each.
template <int Vectors, bool EvenDepth>
HWY_INLINE void add_by_lookups(const Image image, const Path path, const Line line) {
  Anchors anchors;
  find_anchors<Vectors>(image, path, line.slices, anchors);
  const float* origin = image.column(path.column) + path.row;
  Floats distance = hn::Iota(floats, -0.5F * static_cast<float>(line.slices - 1));
  float* sums = line.sums;
  for (int vector = 0; sums != line.sums + line.slices;
       ++vector, sums += lanes(), distance = hn::Add(distance, splat(lanes()))) {
    const int place = anchors.place[vector];
    if (HWY_UNLIKELY(place >= Anchors::on_an_edge)) {
      if (place == Anchors::on_an_edge) add_by_gathering(image, path, distance, sums);
      continue;
    }
    const Floats zoom = EvenDepth ? splat(1) : path.zoom(distance),
                 along = EvenDepth ? distance : hn::Mul(distance, zoom);
    const Floats u = hn::MulAdd(along, splat(path.u_step), splat(anchors.u[vector]));
    const Floats v = hn::MulAdd(along, splat(path.v_step), splat(anchors.v[vector]));
    const auto along_rows = [&](const float* pixels) HWY_ATTR {
      if constexpr (Vectors == nearby) {
        return interpolate_nearby(pixels, hn::Sub(v, hn::Iota(floats, 0)));
      } else {
        // Unlike a floor, truncation forgives a position that rounding has put just below zero.
        const Ints whole = hn::ConvertTo(ints, v);
        return interpolate_within<Vectors>(pixels, whole, hn::Sub(v, hn::ConvertTo(floats, whole)));
      }
    };
    const float* middle = origin + anchors.offset[vector];
    Floats neighbour = along_rows(middle - image.pitch);
    if (place == Anchors::across_a_column)
      neighbour = hn::IfNegativeThenElse(u, neighbour, along_rows(middle + image.pitch));
    const Floats weight = EvenDepth ? splat(path.weight) : hn::Mul(hn::Mul(zoom, zoom), splat(path.weight));
    hn::Store(hn::MulAdd(weight, lerp(along_rows(middle), neighbour, hn::Abs(u)), hn::Load(floats, sums)), floats,
              sums);
  }
}

template <bool EvenDepth>
HWY_NOINLINE void add_tilted(const Image& image, const Line& line) {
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
  const auto column = static_cast<int>(u), row = static_cast<int>(v);
  const Path path{column,
                  row,
                  static_cast<float>(u - column),
                  static_cast<float>(v - row),
                  static_cast<float>(u_step),
                  static_cast<float>(v_step),
                  static_cast<float>(nearing),
                  static_cast<float>(magnification * magnification)};

  // At the ends the steps are divided by (1 ± stretch)²; these bound that.
  const double least = 1 - 2 * stretch, most = 1 + 6 * stretch;
  const auto add = [&](auto vectors)
                       HWY_ATTR { add_by_lookups<decltype(vectors)::value, EvenDepth>(image, path, line); };
  if (std::abs(u_step) * most * lanes() < 1 && with_lookup(v_step * least, v_step * most, add)) return;
  for (int slice = 0; slice < line.slices; slice += lanes()) {
    add_by_gathering(image, path, hn::Iota(floats, static_cast<float>(slice - half)), line.sums + slice);
  }
}

}  // namespace twinvox::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
