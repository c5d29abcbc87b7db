// The rays of a leaning fan drift across the lines of voxels, but those of one vector touch only a few. Positions are
// doubles at the start of a vector, and small floats from there.
#if defined(TWINVOX_CPU_LEANING_FAN_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TWINVOX_CPU_LEANING_FAN_INL_H
#undef TWINVOX_CPU_LEANING_FAN_INL_H
#else
#define TWINVOX_CPU_LEANING_FAN_INL_H
#endif

#include "cpu/ct/row_lookup_inl.h"
#include "cpu/ct/volume_lines.h"

HWY_BEFORE_NAMESPACE();
namespace twinvox::cpu::HWY_NAMESPACE {

/// The places of a fan's rows, which are the same on every plane.
class RowPlaces {
 public:
  explicit RowPlaces(const ColumnFan& fan) : first_row_(fan.rows.begin & -lanes()) {
    if (!fan.leans) return;
    for (int64_t row = first_row_; row < round_up(fan.rows.end, lanes()); ++row) {
      const double place = fan.place(static_cast<double>(row));
      if (row % lanes() == 0) starts_.push_back(place);
      beyond_start_.push_back(static_cast<float>(place - starts_.back()));
    }
  }

  /// Calls `use(row, its place, how far beyond that the last of its vector lies, and how far each does)`.
  template <typename Use>
  HWY_INLINE void each_vector(const Use& use) const {
    const float* beyond = beyond_start_.data();
    int64_t row = first_row_;
    for (const double start : starts_) {
      use(row, start, beyond[lanes() - 1], hn::LoadU(floats, beyond));
      row += lanes();
      beyond += lanes();
    }
  }

 private:
  int64_t first_row_;
  std::vector<double> starts_;
  std::vector<float> beyond_start_;
};

/// The lines of the volume that lie within 1 of the positions from `start` to `start + drift`.
HWY_INLINE Range lines_near(double start, double drift, int64_t count) {
  const auto whole = [count](double at) {
    return static_cast<int64_t>(std::clamp(at, 0.0, static_cast<double>(count)));
  };
  return {whole(start + std::min(drift, 0.0)), whole(start + std::max(drift, 0.0) + 2)};
}

inline void sum_leaning(const Lines& lines, const ColumnFan& fan, int64_t plane, const RowPlaces& places, float* sums) {
  const double across = fan.across(plane), lean = fan.lean(plane), height = fan.height(plane), pitch = fan.pitch(plane);
  const int64_t slices = lines.height(), width = lines.count_across(fan);
  const float* const first_line = lines.on(fan, plane, 0);
  const int64_t line_stride = lines.on(fan, plane, 1) - first_line;
  with_nearness(lanes() * (std::abs(pitch) * fan.stretch), [&](auto is_near) HWY_ATTR {
    places.each_vector([&](int64_t row, double place, double extent, Floats beyond) HWY_ATTR {
      const double y = height + pitch * place, lowest = y + std::min(0.0, pitch * extent);
      if (lowest >= static_cast<double>(slices) || lowest + std::abs(pitch * extent) <= -1) return;
      const double base = std::floor(lowest);
      const Floats up = hn::Max(hn::MulAdd(beyond, splat(pitch), splat(y - base)), hn::Zero(floats));
      const Ints whole = hn::ConvertTo(ints, up);
      const Floats below = hn::ConvertTo(floats, whole), fraction = hn::Sub(up, below);
      const auto if_within = [&](double first, Floats weight) HWY_ATTR {
        const auto within =
            hn::And(hn::Ge(below, splat(-first)), hn::Lt(below, splat(static_cast<double>(slices) - first)));
        return hn::IfThenElseZero(within, weight);
      };
      const Floats lower = if_within(base, hn::Sub(splat(1), fraction)), upper = if_within(base + 1, fraction);

      const double start = across + lean * place;
      const Range near = lines_near(start, lean * extent, width);
      Floats distance = hn::MulAdd(beyond, splat(lean), splat(start - static_cast<double>(near.begin)));
      Floats sum = hn::Load(floats, sums + row);
      for (int64_t line = near.begin; line < near.end; ++line, distance = hn::Sub(distance, splat(1))) {
        const auto read = [&](int64_t k) HWY_ATTR {
          return values_at<is_near>(first_line + line * line_stride, slices, static_cast<int64_t>(base) + k, whole);
        };
        sum = hn::MulAdd(tent(distance), hn::MulAdd(lower, read(0), hn::Mul(upper, read(1))), sum);
      }
      hn::Store(sum, floats, sums + row);
    });
  });
}

inline void spread_leaning(const Lines& lines, const ColumnFan& fan, int64_t plane, const float* rays) {
  const double across = fan.across(plane), lean = fan.lean(plane), height = fan.height(plane), pitch = fan.pitch(plane);
  // A slice gathers the rows whose places lie within `reach` of its own.
  const double step = 1 / pitch, reach = std::abs(step), extent = (lanes() + 1) * reach;
  const auto taps = static_cast<int64_t>(2 * reach * fan.stretch + 1);
  const double one_end = height + pitch * fan.place(static_cast<double>(fan.rows.begin));
  const double other_end = height + pitch * fan.place(static_cast<double>(fan.rows.end - 1));
  const Range slices = lines_near(one_end, other_end - one_end, lines.height());
  if (slices.empty()) return;
  const int64_t width = lines.count_across(fan);
  float* const first_line = lines.on(fan, plane, 0);
  const int64_t line_stride = lines.on(fan, plane, 1) - first_line;
  const Floats lane = hn::Iota(floats, 0), one = splat(1);

  with_nearness(lanes() * (reach * fan.stretch), [&](auto is_near) HWY_ATTR {
    for (int64_t y = slices.begin & -lanes(); y < slices.end; y += lanes()) {
      const double own = (static_cast<double>(y) - height) * step;
      const double lowest = own + std::min(0.0, (lanes() - 1) * step) - reach;
      const double base = std::floor(fan.row_at(lowest)), shrink = 1 / (1 + fan.bend * base), place = base * shrink;
      // Row base + k has the place `place` + k × scale / (1 + k × bend).
      const Floats scale = splat(shrink * shrink), bend = splat(fan.bend * shrink);
      const Floats from = hn::Max(hn::MulAdd(lane, splat(step), splat(own - reach - place)), hn::Zero(floats));
      const Ints before = hn::ConvertTo(ints, hn::Div(from, hn::NegMulAdd(from, bend, scale)));
      const Floats rise = hn::Sub(splat((place - own) * pitch), lane);

      const Range near = lines_near(across + lean * lowest, lean * extent, width);
      for (int64_t line = near.begin; line < near.end; line += 3) {
        const Floats aside = splat(across + lean * place - static_cast<double>(line));
        Floats k = hn::ConvertTo(floats, before), first = hn::Zero(floats), second = first, third = first;
        for (int64_t tap = 1; tap <= taps; ++tap) {
          k = hn::Add(k, one);
          const Floats beyond = hn::Div(hn::Mul(k, scale), hn::MulAdd(k, bend, one));
          const Floats share =
              hn::Mul(tent(hn::MulAdd(beyond, splat(pitch), rise)),
                      values_at<is_near>(rays, fan.rows.end, static_cast<int64_t>(base) + tap, before));
          const Floats distance = hn::MulAdd(beyond, splat(lean), aside);
          first = hn::MulAdd(tent(distance), share, first);
          second = hn::MulAdd(tent(hn::Sub(distance, one)), share, second);
          third = hn::MulAdd(tent(hn::Sub(distance, splat(2))), share, third);
        }
        float* const voxels = first_line + line * line_stride + y;
        accumulate(voxels, one, first);
        if (line + 1 < near.end) accumulate(voxels + line_stride, one, second);
        if (line + 2 < near.end) accumulate(voxels + 2 * line_stride, one, third);
      }
    }
  });
}

}  // namespace twinvox::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
