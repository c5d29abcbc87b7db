#pragma once

#include "ct/geometry/detector_map.h"

namespace twinvox::ct {

/// The helix about the y axis that a scan follows, and the wedges to which its views are rebinned.
///
/// A wedge holds rays that look parallel from along the axis. Each of its columns is a fan from another place on the
/// helix. Angles are in radians, grow up the axis whichever the helix's hand, and are not wrapped.
class Helix {
 public:
  struct Station {
    int64_t view = 0;
    double angle = 0;
  };
  /// The heights that are measured from every direction: on the axis, and how far each end draws in for each unit away
  /// from it.
  struct Ends {
    Interval heights;
    double low_slope = 0, high_slope = 0;
  };

  /// The views may come in any order. Throws an InputError unless they follow one helix of even pitch.
  Helix(const Geometry& geometry, const Grid& detector);

  /// In rising order.
  const std::vector<Station>& stations() const { return stations_; }
  double arc() const { return stations_.back().angle - stations_.front().angle; }
  double largest_gap() const;
  /// The travel in one turn.
  double feed() const { return 2 * pi * rise_; }
  /// The feed, in heights of the detector as seen at the axis.
  double pitch() const { return feed() / (static_cast<double>(rows_) * row_height(0)); }
  double source_height(double angle) const { return height_ + rise_ * angle; }
  /// How far the detector reaches from the axis, on its shorter and on its longer side.
  const Interval& reach() const { return reach_; }

  /// The columns lie evenly about the axis. The third size counts the wedges.
  Grid wedges() const { return centred_grid({columns_, rows_, wedges_}, {pixel_, row_height(0), 1}); }
  /// The wedges in half a turn.
  int64_t directions() const { return directions_; }
  double wedge_step() const { return pi / static_cast<double>(directions_); }
  double wedge_angle(int64_t wedge) const { return first_wedge_ + static_cast<double>(wedge) * wedge_step(); }
  Vec3 towards_source(double angle) const { return {hand_ * std::sin(angle), 0, std::cos(angle)}; }
  Vec3 across(double angle) const { return towards_source(angle + pi / 2); }

  /// A column's signed distance from the axis, which the next three take.
  double offset_of(int64_t column) const { return pixel_ * static_cast<double>(2 * column + 1 - columns_) / 2; }
  /// How far its source is ahead of the wedge's angle.
  double fan_angle(double offset) const { return std::asin(std::clamp(offset * curvature_, -1.0, 1.0)); }
  /// One over the distance from its source to where it passes the axis; zero for a parallel beam.
  double convergence(double offset) const { return curvature_ / std::cos(fan_angle(offset)); }
  /// Where it passes the axis. The wedges keep the rows of an upright detector, so this follows the detector's shape.
  double row_height(double offset) const;
  /// How many rows lie between the source's height and row 0.
  double first_row() const { return first_row_; }
  /// The rays of a column, given by where they pass the axis.
  PixelColumn fan(double source_angle, int64_t column) const;

  /// The heights at which a wedge sees the line along the axis through a point.
  Interval heights_seen(double angle, const Vec3& point) const;
  /// The share of the directions from which a point is measured.
  double share_seen(const Vec3& point) const;
  /// Up to this distance from the axis, and no further than reach().low, the pitch leaves no direction out.
  double covered_radius() const;
  Ends ends() const;

 private:
  void fit_sources(const Geometry& geometry, const Grid& detector);
  void check_sources(const Geometry& geometry) const;
  void lay_out_columns(const Geometry& geometry, const Grid& detector);
  void lay_out_rows(const Geometry& geometry, const Grid& detector);
  /// The signed distance at which a view's ray passes the axis.
  double offset_of(const Station& station, const Ray& ray) const;

  std::vector<Station> stations_;
  double hand_ = 1, height_ = 0, rise_ = 0;
  double curvature_ = 0;  // One over the source's distance from the axis; zero for a parallel beam.
  Interval reach_;
  double pixel_ = 1, first_row_ = 0, first_wedge_ = 0;
  int64_t columns_ = 0, rows_ = 0, wedges_ = 0, directions_ = 0;
  std::vector<double> row_heights_;
};

}  // namespace twinvox::ct
