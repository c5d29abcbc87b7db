#pragma once

#include "registration/deformable/level_pair.h"

namespace twinvox::registration {

/// One less the squared correlation in small Gaussian windows (Cachier and Pennec, MMBIA 2000, 182). It ignores
/// shading, and the change of a lung's density.
class LocalCorrelation final : public Dissimilarity {
 public:
  /// The pair must be weighed, and its shifts are lost.
  explicit LocalCorrelation(LevelPair& pair);

  double evaluate() override;
  /// The mean squared correlation, of which only the positive or only the negative counts. Each window weighs as much
  /// as the fixed image varies in it, so that air does not matter. The shifts are lost.
  double mean_square(bool is_negative);

 private:
  void warp();
  double correlate(float sign);

  LevelPair& pair_;
  SeparableMap to_windows_, to_voxels_;
  int64_t windows_;
  RoomyBuffer warped_, terms_, scratch_, fixed_sums_, sums_, costs_;
  float fixed_floor_ = 0, moving_floor_ = 0;
};

}  // namespace twinvox::registration
