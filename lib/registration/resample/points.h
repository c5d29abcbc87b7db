#pragma once

#include "registration/resample/warp.h"

namespace twinvox::registration {

/// Takes a list of points through a warp. That is little work, so the host does it whatever the backend.
class MovePoints final : public Operation {
 public:
  /// `name` is what messages call the points.
  MovePoints(Warp warp, std::vector<Vec3> points, std::string name, Findings& findings);

  /// Throws an InputError if a field that must be inverted folds at a point.
  void prepare(const Context& context) override;
  void compute(Range units, const Context& context) override;

  /// After prepare(), they have moved.
  const std::vector<Vec3>& points() const { return points_; }

 private:
  Warp warp_;
  std::vector<Vec3> points_;
  std::string name_;
  Findings& findings_;
};

}  // namespace twinvox::registration
