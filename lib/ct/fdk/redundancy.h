#pragma once

#include <optional>
#include <span>

#include "core/findings.h"
#include "ct/geometry/field_of_view.h"
#include "ct/geometry/orbit.h"

namespace twinvox::ct {

enum class DisplacedWeights {
  field_of_view,  ///< About the largest circle that every view sees, as rtkfdk does on the CPU.
  basic,          ///< About the axis, as rtkfdk does with CUDA and the Wang program does.
  none,
};

/// Bounds on the detector's offset that stand in for those of the views.
struct OffsetBounds {
  double low = 0, high = 0;
};

/// How far to one side a detector sits, and the weights of Wang (2002), which make opposite rays add up to 2.
class Displacement {
 public:
  /// `full_scan` says whether views come from all sides; otherwise only the axis can be the centre.
  Displacement(const Geometry& geometry, const Grid& detector, DisplacedWeights method, bool full_scan,
               const std::optional<OffsetBounds>& bounds);

  /// Whether some view misses what all the others see.
  bool has_no_overlap() const { return overlap_.radius <= 0; }
  /// Replaces the fan angles of a level view's rays with their weights.
  void to_weights(const View& view, std::span<double> fan_angles) const;

  bool middle_row_overlaps = false;  ///< A roll may take the axis off the detector only towards its ends.
  bool changes_side = false;         ///< It is well to one side in some views, and to the other side in others.
  bool is_significant = false;       ///< The shift is large enough to need weights.
  double side = 1;                   ///< +1 if it reaches further towards the high u of a level view, else −1.
  double overlap_pixels = 0;         ///< The width of the strip whose rays are measured twice.

 private:
  /// The fan angle of the overlap's centre.
  double centre_angle(const View& view) const;

  bool follows_circle_ = false;
  Circle overlap_;
};

struct RedundancyOptions {
  DisplacedWeights displaced = DisplacedWeights::field_of_view;
  std::optional<OffsetBounds> offset_bounds;
  bool parker = true;
  /// The gap between views, in degrees, from which a scan is short. Unset: 20, unless the views are evenly spread.
  std::optional<double> short_gap;
  /// An iterative method only converges sooner with the weights, so it runs without them where a roll rules them out.
  bool is_iterative = false;
  bool is_laminography = false;  ///< No two of its rays lie on one line.
};

/// For an `orbit` that gets neither Parker's weights nor a Displacement's. Throws an InputError if the options ask for
/// them, or if the detector, which lies `shift` widths off centre, needs them.
void check_without_opposite_rays(const char* orbit, double shift, const RedundancyOptions& options, Findings& findings);

/// Decides which weights make every line through the object count equally, and says what it decided: Parker's
/// (1982) for a short scan, and a Displacement's for an offset detector. A full scan is one of 360 degrees.
class Redundancy {
 public:
  /// Throws an InputError for a scan that no weights can mend.
  Redundancy(Geometry geometry, const Grid& detector, const RedundancyOptions& options, Findings& findings);

  const Geometry& geometry() const { return geometry_; }
  const Grid& detector() const { return detector_; }
  bool is_displaced() const { return displacement_.has_value(); }

  /// Whether the axis crosses each row of a displaced detector at another column, which the weights must follow.
  bool varies_by_row() const { return varies_by_row_; }

  /// The weight, from 0 to 2, of each column of a view's middle row, from one that may lie off the detector.
  void column_weights(int64_t view, std::span<float> weights, double first_column = 0) const;
  /// Gives the weights that the caller must apply to each column of some rows. Weights that vary by row are applied to
  /// the pixels here, and those of the columns are then 1.
  void weigh(int64_t view, Range rows, std::span<float> weights, std::span<float> pixels) const;
  /// The angle that a view stands for, such that those of a full scan add up to 2π.
  double angular_share(int64_t view) const { return shares_[view]; }

  /// A displaced detector's rows are widened to twice their length, with zeros on the short side.
  int64_t padded_columns() const { return detector_.size[0] * (displacement_ ? 2 : 1); }
  int64_t first_measured_column() const;

 private:
  enum class Coverage { full_scan, short_scan, limited_arc, parallel_partial_scan };

  void assess_orbit(const RedundancyOptions& options, Findings& findings);
  void assess_laminography(const RedundancyOptions& options, Findings& findings);
  void assess_short_scan(Findings& findings) const;
  void assess_detector(const RedundancyOptions& options, Findings& findings);

  Geometry geometry_;
  Grid detector_;
  Coverage coverage_ = Coverage::full_scan;
  bool parker_ = false, varies_by_row_ = false;
  double arc_start_ = 0, arc_ = 0;
  std::vector<double> shares_;
  std::optional<Displacement> displacement_;
};

}  // namespace twinvox::ct
