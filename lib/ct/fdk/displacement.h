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

}  // namespace twinvox::ct
