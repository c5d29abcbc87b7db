#pragma once

#include <array>
#include <optional>

#include "backend/ct_operations.h"
#include "core/interval.h"
#include "maths/shadow_finder.h"

namespace twinvox::cuda {

/// More than the rounding of a slope. A ray this near to a diagonal has its main axis chosen in double precision.
inline constexpr float slope_slack = 1e-4F;

/// Rows of the detector that one thread takes together, where so many lie within two voxels; or one row fewer.
inline constexpr int dense_run = 6;
/// In voxels, at most.
inline float gap_in_run(int rays) { return 2 / static_cast<float>(rays - 1); }
/// The ray that decides to which tile a run belongs.
inline constexpr int run_middle = 2;

TWINVOX_HOST_DEVICE int side_axis(int along, int side) { return side == 0 ? level_axis(along) : upright_axis(along); }

TWINVOX_HOST_DEVICE Vec3 middle_voxel(const VoxelFrame& frame) {
  return {static_cast<double>(frame.size[0] >> 1), static_cast<double>(frame.size[1] >> 1),
          static_cast<double>(frame.size[2] >> 1)};
}

/// A function of a pixel, which counts from its view's origin. On a cylinder that has turned by an angle from there,
/// the bends are the factors of sin(angle) − angle and of 1 − cos(angle).
struct PixelTerms {
  float constant = 0, column = 0, row = 0, bends[2] = {};
};

/// A view's rays in voxels from the volume's middle, by their Plücker coordinates. Unlike a distant source, those are
/// small enough for floats.
struct TiledView {
  ViewRays rays;
  ShadowFinder finder;
  Vec3 source;
  PixelTerms direction[3] = {}, moment[3] = {};
  int origin[2] = {};         ///< The pixel whose ray is nearest to the volume's middle.
  float angle_steps[2] = {};  ///< Of a cylinder, for a column and for a row.
  float slack = 0;            ///< More than the rounding of a position.
  bool is_findable = false;   ///< Whether the finder bounds the shadow of a window.
  int row_order = 1;          ///< −1 if later rows lie lower along the volume's second axis.
  /// At most, along two sides of a square and within it. In a cone that is one plane from the source.
  float rays_per_length = 0, rays_per_area = 0;

  /// No voxel on a plane so far from the source has more weight from all the rays, in steps of a ray.
  TWINVOX_HOST_DEVICE float most_weight(float planes) const {
    const float density = rays.parallel ? 1 : 1 / std::fmax(planes, 1e-3F);
    return 2 * (1 + density * (rays_per_length + density * rays_per_area));
  }
};

TiledView tiled_view(const ViewRays& rays, const Projection& scan);

/// Towards the two sides of the planes.
using SlopeBounds = std::array<Interval, 2>;
/// For the rays that have each main axis, if there may be any.
std::array<std::optional<SlopeBounds>, 3> slopes_of(const TiledView& view, const Size3& stack);

/// How many voxels the rays of a column are apart at most within the volume, if they lie above each other; else
/// infinity.
double upright_gap(const TiledView& view, const Projection& scan);

}  // namespace twinvox::cuda
