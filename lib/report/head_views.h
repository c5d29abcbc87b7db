#pragma once

#include "maths/centred_grid.h"
#include "report/pictures.h"

namespace twinvox {

/// The three slices through a voxel, for pictures of volumes on one lattice. Each axis rises upwards or to the right.
class HeadViews {
 public:
  HeadViews(const CentredGrid& grid, Int3 through);
  /// Through the middle of a mask, given as offsets.
  HeadViews(const CentredGrid& grid, std::span<const int64_t> mask_voxels);

  Int3 through() const { return through_; }
  /// The volume's values in the slices, one after another.
  std::vector<float> cut(std::span<const float> volume) const;
  std::vector<report::View> of_cut(std::span<const float> values) const;
  std::vector<report::View> of(std::span<const float> volume) const { return of_cut(cut(volume)); }

 private:
  CentredGrid grid_;
  Int3 through_;
};

}  // namespace twinvox
