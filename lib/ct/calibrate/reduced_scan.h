#pragma once

#include "ct/geometry/geometry.h"
#include "operation/source.h"

namespace twinvox::ct {

/// The views that calibration reads, in the order of their angles.
struct ChosenViews {
  std::vector<size_t> views;
  double widest_gap = 0;  ///< To interpolate across, in radians.
};

/// Up to `most` of the views whose rays are also measured from the other end, evenly spread.
ChosenViews views_with_opposites(const Geometry& geometry, const Grid& detector, int64_t most);
/// Up to `most` views of an arc: all of them at its ends, and ever fewer towards its middle.
ChosenViews views_near_ends(const Geometry& geometry, int64_t most);

/// A small copy of some views of a scan, without the detector's worst faults, and smoothed so that interpolation errs
/// alike wherever a ray falls.
class ReducedScan {
 public:
  ReducedScan(const Source& views, ChosenViews chosen);

  /// The third axis counts the slots, each of which holds one of the views.
  const Grid& grid() const { return grid_; }
  /// The geometry of the slots, from that of all views.
  Geometry of_slots(const Geometry& geometry) const;
  double widest_gap() const { return chosen_.widest_gap; }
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
  std::span<float> image(int64_t slot);
  void load(const Source& views, int64_t slot);
  /// What stands out from its neighbours in every part of the scan.
  std::vector<float> stripes();
  void blur(std::span<float> image) const;

  ChosenViews chosen_;
  Grid grid_;
  std::array<int64_t, 2> bin_;
  std::vector<float> values_;
};

}  // namespace twinvox::ct
