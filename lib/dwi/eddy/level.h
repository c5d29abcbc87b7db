#pragma once

#include <functional>

#include "backend/dwi_operations.h"
#include "dwi/acquisition/pose.h"

namespace twinvox {

/// A series at one resolution, with the mask and the susceptibility field.
class Level {
 public:
  /// At full resolution. `samples` must outlive the level; `field_hz` may be empty.
  Level(const CentredGrid& grid, std::span<const float> samples, std::span<const std::uint8_t> mask,
        std::span<const float> field_hz);
  /// A copy of `finer` with voxels of about `voxel_mm`, and a mask grown by `growth` of them.
  Level(const Level& finer, double voxel_mm, int growth);
  /// The same series, with the mask and the field moved: each voxel takes their values at `source` of it.
  Level(const Level& original, const Pose& source);
  Level(const Level&) = delete;
  Level& operator=(const Level&) = delete;

  const SeriesView& view() const { return view_; }
  const CentredGrid& grid() const { return view_.grid; }
  /// The offsets of the voxels in the mask, ascending.
  const std::vector<int64_t>& mask_voxels() const { return mask_voxels_; }
  std::span<const float> field_hz() const { return view_.field.first(view_.field.size() / 4); }
  /// The radius of a ball as large as the mask, in mm: the scale of everything that depends on the size of a head.
  double radius() const { return radius_; }

 private:
  using Regrid = std::function<std::vector<float>(std::span<const float>)>;
  void take_mask_and_field(const Level& other, const Regrid& regrid, int growth);
  void set_mask_and_field(std::span<const std::uint8_t> mask, int growth, std::span<const float> field_hz);

  SeriesView view_;
  double radius_ = 0;
  std::vector<float> samples_, field_;
  std::vector<std::uint8_t> distance_;
  std::vector<int64_t> mask_voxels_;
};

}  // namespace twinvox
