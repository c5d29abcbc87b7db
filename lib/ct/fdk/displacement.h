#pragma once

#include <optional>
#include <span>

#include "ct/geometry/field_of_view.h"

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

/// How far to one side a detector sits, and the weights that make opposite rays add up to 2.
class Displacement {
 public:
  /// `whole_turn` says whether views come from all sides; otherwise only the axis can be the centre.
  Displacement(const Geometry& geometry, const Grid& detector, DisplacedWeights method, bool whole_turn,
               const std::optional<OffsetBounds>& bounds);

  /// Whether some view misses what all the others see.
  bool has_no_overlap() const { return overlap_.radius <= 0; }
  /// Whether it is the detector's roll that takes the axis off it, towards its ends.
  bool overlaps_only_in_middle() const { return has_no_overlap() && middle_row_overlaps_; }
  /// Whether the detector is well to one side in some views and to the other side in others.
  bool changes_side() const { return changes_side_; }
  /// Whether the shift is large enough to need weights.
  bool is_significant() const { return significant_; }
  /// +1 if the detector reaches further towards the high u of a level view, else −1.
  double side() const { return side_; }
  /// The width of the strip whose rays are measured twice.
  double overlap_pixels() const { return overlap_pixels_; }

  /// Replaces the fan angles of a level view's rays with their weights.
  void to_weights(const View& view, std::span<double> fan_angles) const;

 private:
  /// The fan angle of the overlap's centre.
  double centre_angle(const View& view) const;

  bool follows_circle_ = false;
  Circle overlap_;
  double side_ = 1;
  bool significant_ = false;
  bool middle_row_overlaps_ = false;
  bool changes_side_ = false;
  double overlap_pixels_ = 0;
};

}  // namespace twinvox::ct
