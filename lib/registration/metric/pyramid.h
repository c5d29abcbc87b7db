#pragma once

#include <map>
#include <vector>

#include "maths/matching.h"
#include "registration/metric/masked_image.h"

namespace twinvox::registration {

/// An image at one resolution. Its arrays are padded for a spline.
struct PyramidLevel {
  Grid grid;
  Vec3 blur_mm;    ///< The standard deviation of all the blur in its samples, along each axis.
  Samples values;  ///< From 0 to 1.
  Samples known;   ///< The share of a voxel that is not missing; empty if none is.
  Samples trust;   ///< How much a voxel counts; empty if all do.
  float margin = 0;

  Target target() const {
    return {as_int3(grid.size), values.data(), trust.data(), margin, cubic_interpolator().basis};
  }
};

/// The voxel size of the finest levels of a pair: that of the coarser image, unless a level would be huge.
double finest_voxel_mm(const Grid& fixed, const Grid& moving);
/// The most that a Pyramid holds.
int64_t pyramid_bytes(const Grid& grid, double finest_mm, bool is_masked);

/// Levels of two pyramids with the same voxel size are blurred alike in every direction, as far as their images allow,
/// so that a rotation does not change how they compare.
class Pyramid {
 public:
  Pyramid(const MaskedImage& image, double finest_mm, bool whole_range);

  const std::string& name() const { return name_; }
  const Grid& grid() const { return grid_; }
  const ImageStatistics& statistics() const { return statistics_; }
  /// The position of the middle of the contrast.
  Vec3 centre() const { return grid_.position(statistics_.centre); }
  /// The same for the whole image, which is what compares with another image's.
  Vec3 unmasked_centre() const { return grid_.position(statistics_.unmasked_centre); }

  /// The finest level with each value relative to its surroundings. Mutual information then follows edges, and is
  /// not swayed by shading, or by a rim that only one contrast shows.
  static constexpr int relative_step = -1;
  /// Each step from 0 makes the voxels √2 times as large.
  double voxel_mm(int step) const { return finest_mm_ * std::exp2(std::max(0, step) / 2.0); }
  /// Is built when it is first asked for.
  const PyramidLevel& level(int step);

  /// About `count` points of a level, scattered evenly, and the same ones every time. Their positions are from
  /// centre(). Those of coarse levels keep near the contrast.
  std::vector<MatchPoint> scatter(int step, int64_t count);

 private:
  std::string name_;
  Grid grid_;
  double finest_mm_;
  ImageStatistics statistics_;
  std::map<int, PyramidLevel> levels_;
};

}  // namespace twinvox::registration
