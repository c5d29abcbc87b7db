#pragma once

#include <optional>

#include "ct/calibrate/calibrate.h"
#include "ct/calibrate/overlap.h"

namespace twinvox::ct {

/// A small copy of a scan, smoothed so that interpolation errs alike wherever a ray falls.
class ReducedScan {
 public:
  /// Takes views evenly from `candidates`.
  ReducedScan(const Source& views, std::vector<size_t> candidates);

  /// The third axis counts the slots, each of which holds one of the views.
  const Grid& grid() const { return grid_; }
  int64_t view_in(int64_t slot) const { return static_cast<int64_t>(candidates_[slot * bin_[2]]); }
  /// A detector of a few rows does not.
  bool shows_roll() const { return grid_.size[1] >= 16; }

  /// Whether a point falls clear of the rim, which the smoothing disturbs.
  bool sees(const PixelMap& map, const Vec3& point) const {
    constexpr double margin = 2.5;  // In pixels.
    const double scale = 1 / map.w(point), column = map.u(point) * scale, row = map.v(point) * scale;
    const Vec3 size = to_vector(grid_.size);
    const double rim = shows_roll() ? margin : -0.5;
    return column >= margin && column <= size.x - 1 - margin && row >= rim && row <= size.y - 1 - rim;
  }

  float at(int64_t slot, const PixelMap& map, const Vec3& point) const {
    const int64_t width = grid_.size[0], height = grid_.size[1];
    const double scale = 1 / map.w(point);
    const double column = std::clamp(map.u(point) * scale, 0.0, static_cast<double>(width) - 1.001);
    const double row = std::clamp(map.v(point) * scale, 0.0, static_cast<double>(height - 1));
    const auto x = static_cast<int64_t>(column), y = static_cast<int64_t>(row);
    const auto along = [&](int64_t line) {
      const float* pair = &values_[(slot * height + line) * width + x];
      return pair[0] + static_cast<float>(column - static_cast<double>(x)) * (pair[1] - pair[0]);
    };
    const float upper = along(y);
    return upper + static_cast<float>(row - static_cast<double>(y)) * (along(std::min(y + 1, height - 1)) - upper);
  }

 private:
  void load(const Source& views, int64_t slot);

  std::vector<size_t> candidates_;
  Grid grid_;
  Size3 bin_;
  std::vector<float> values_;
};

/// Pairs rays of a scan with those that run the other way, and cross them where they pass the axis.
class OppositeRays {
 public:
  /// The scan must outlive this.
  OppositeRays(const Geometry& rough, const ReducedScan& scan, const Misalignment& change);

  /// The changes that move the outer rows by half a pixel. The roll is zero if the scan does not show it.
  static Misalignment steps(const ReducedScan& scan);

  /// About as many pairs at most, evenly spread, or none if the axis is at the detector's edge.
  Overlap values(int64_t pairs) const { return overlap(pairs, false); }
  /// The same, with what steps() add to them, and without what the cone adds.
  Overlap linearised(int64_t pairs) const { return overlap(pairs, true); }

 private:
  /// A ray is measured from its other end between two views.
  struct OtherEnd {
    int64_t before, after;
    float fraction;
  };

  Overlap overlap(int64_t pairs, bool linearises) const;
  void fill_view(Overlap& overlap, int64_t z, int64_t slot, bool linearises) const;

  double position_of(int64_t column) const;
  double fan_angle(int64_t slot, int64_t column) const;
  /// Where a ray passes the axis, at height 0.
  Vec3 foot_of(int64_t slot, int64_t column) const;
  std::optional<OtherEnd> other_end(int64_t slot, int64_t column) const;
  /// The slot next to one in angle, or the same one at the end of an arc.
  int64_t neighbour(int64_t slot, int direction) const;
  /// To interpolate across: three steps of a full scan.
  double widest_gap() const { return 6 * pi / static_cast<double>(order_.size()); }

  const ReducedScan& scan_;
  Geometry geometry_;  ///< Of the slots, as are the angles and the maps.
  std::vector<double> angles_;
  std::vector<std::pair<double, int64_t>> order_;
  /// As they are, and then half a step each way in offset and in roll.
  std::array<std::vector<PixelMap>, 5> maps_;
  int64_t columns_ = 0;
  double pitch_ = 0;
};

}  // namespace twinvox::ct
