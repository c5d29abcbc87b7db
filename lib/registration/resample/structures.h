#pragma once

#include "registration/resample/contours.h"
#include "registration/resample/warp.h"

namespace twinvox::registration {

/// A structure's place in its set, and where its mask goes.
struct WantedMask {
  size_t structure;
  Sink* output;
};

/// Makes masks of structures on a grid. A polygon that is warped is no longer flat, so each structure becomes a
/// fractional mask first, which is resampled and cut at a half. The units are the planes of the grid.
class MaskStructures final : public Operation {
 public:
  /// All the structures tell where the slices lie. `inside` is the sample that marks a mask's voxels.
  MaskStructures(std::vector<Structure> structures, std::string name, std::vector<WantedMask> wanted, float inside,
                 const Grid& grid, Warp warp, Findings& findings);

  void prepare(const Context& context) override;
  void compute(Range units, const Context& context) override;

 private:
  std::vector<Structure> structures_;
  std::string name_;
  std::vector<WantedMask> wanted_;
  float inside_;
  Grid grid_;
  Warp warp_;
  ContourSlices slices_;
};

}  // namespace twinvox::registration
