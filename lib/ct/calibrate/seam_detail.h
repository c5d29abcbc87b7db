#pragma once

#include <Eigen/Core>

#include "ct/calibrate/level_views.h"

namespace twinvox::ct {

/// The axis's column in the middle row, and how far to the side of that it is in the last row.
using AxisPlace = Eigen::Vector2d;

/// The slopes across the axis at both sides of the seam, smoothed by a Gaussian.
class SeamDetail {
 public:
  /// The views are those over which a point at the detector's edge moves by `movement` sigmas.
  SeamDetail(const LevelViews& views, const std::vector<double>& from_seam, double sigma, double movement);

  /// The same for the difference between the ends, which must be antisymmetric about the axis. Whatever all views share
  /// cancels in it, but so does the object's symmetric half.
  SeamDetail difference() const;

  struct Match {
    double correlation = 0;
    double evidence = 0;  ///< The logarithm of how much likelier that is if the ends are related.
  };

  /// Over what both ends see with the axis at `anchor`, so that nearby trials compare the same points.
  Match match(const AxisPlace& axis, const AxisPlace& anchor, double most_rows) const;

  double sigma() const { return sigma_; }
  double slope_of(const AxisPlace& axis) const { return axis[1] / (0.5 * static_cast<double>(rows_) * aspect_); }

 private:
  double at(int end, double column, double row) const;

  int64_t width_, rows_;
  double aspect_, sigma_;
  std::array<std::vector<float>, 2> ends_;
  bool is_difference_ = false;
};

}  // namespace twinvox::ct
