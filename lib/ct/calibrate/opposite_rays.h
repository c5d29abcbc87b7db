#pragma once

#include <optional>

#include "ct/calibrate/calibrate.h"
#include "ct/calibrate/overlap.h"
#include "ct/calibrate/reduced_scan.h"

namespace twinvox::ct {

/// A ray is measured from its other end between two slots.
struct OtherEnd {
  int64_t before, after;
  float fraction;
};

/// The angles of a reduced scan's slots, and which of them lie next to or opposite each other.
class SlotAngles {
 public:
  SlotAngles(const Geometry& slots, double widest_gap);

  double operator[](int64_t slot) const { return angles_[slot]; }
  /// Pairs of an angle and its slot.
  const std::vector<std::pair<double, int64_t>>& in_order() const { return order_; }
  std::optional<OtherEnd> other_end(int64_t slot, double fan_angle) const;
  /// The slot next to one in angle, or the same one at the end of an arc.
  int64_t neighbour(int64_t slot, int direction) const;

 private:
  std::vector<double> angles_;
  std::vector<std::pair<double, int64_t>> order_;
  double widest_gap_;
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
  Overlap overlap(int64_t pairs, bool linearises) const;
  void fill_view(Overlap& overlap, int64_t z, int64_t slot, bool linearises) const;

  double position_of(int64_t column) const;
  double fan_angle(int64_t slot, int64_t column) const;
  /// Where a ray passes the axis, at height 0.
  Vec3 foot_of(int64_t slot, int64_t column) const;
  std::optional<OtherEnd> other_end(int64_t slot, int64_t column) const {
    return angles_.other_end(slot, fan_angle(slot, column));
  }

  const ReducedScan& scan_;
  Geometry geometry_;  ///< Of the slots, as are the angles and the maps.
  SlotAngles angles_;
  /// As they are, and then half a step each way in offset and in roll.
  std::array<std::vector<PixelMap>, 5> maps_;
  int64_t columns_ = 0;
  double pitch_ = 0;
};

}  // namespace twinvox::ct
