#pragma once

#include <vector>

#include "cuda/ct/projector/tiled_view.h"

// How the projectors share their work on a GPU. Rays are sorted into classes by their main axis and their two slopes.
// For each class the volume is cut into layers of 32 planes, and each layer into tiles that are sheared along the
// class's slopes. Within a layer a ray belongs to the tile whose window it crosses half way, and a tile has a halo that
// holds all else that its rays touch. Indices count from the volume's middle voxel.

namespace twinvox::cuda {

inline constexpr int tile_planes = 32, tile_rows = 25, most_tile_width = 64;
inline constexpr int tile_column_bytes = 4 * tile_planes * tile_rows;
/// From a layer's middle to its outermost planes.
inline constexpr float half_layer = 0.5F * (tile_planes - 1);

/// The slopes of a class's rays towards one side of the planes, and its windows along that side.
struct TileSide {
  float least_slope = 0, slope_limit = 0;
  int shear_rate = 0;  ///< In 2⁻¹⁶ of a voxel for each plane.
  int halo_before = 0, halo = 0;
  float reach = 0;  ///< A ray, or the middle one of a run, touches the volume only within this of its middle.
  int begin = 0, end = 0, width = 0, count = 0;

  /// Windows that are this many apart share no voxel.
  int windows_apart() const { return 1 + static_cast<int>(divide_up(halo, width)); }

  /// By how many voxels the tiles are sheared on one of a layer's planes.
  TWINVOX_HOST_DEVICE int shear(int plane) const {
    return (shear_rate * (2 * plane + 1 - tile_planes) + 0x10000) >> 17;
  }
};

struct RayClass {
  int along = 0;
  TileSide sides[2];
  int first_listed = 0, view_count = 0;  ///< Its part of a list of the views that may have such rays.

  TWINVOX_HOST_DEVICE int tiles() const { return sides[0].count * sides[1].count; }
};

/// All that the kernels need to know of a scan.
class Tiling {
 public:
  Tiling(const Projection& scan, int tile_width);

  /// For footprints, which touch voxels so far from their rays: on the two sides of each main axis in turn. False if a
  /// tile cannot hold them.
  bool widen_to(const std::array<float, 6>& reaches);

  /// Classes that hold each ray of some views once, in few tiles.
  std::vector<RayClass> classes_of(Range some) const;
  /// The transpose launches only tiles that share no voxel, and a small volume has too few to fill a card. This makes
  /// them smaller, as far as each still has a multiprocessor to itself.
  RayClass narrowed(RayClass kind, int multiprocessors) const;

  std::vector<TiledView> views;
  std::vector<int> listed_views;  ///< Those with rays along the first axis, along the second, and along the third.
  int run = 1;
  float usual_weight = 0;  ///< TiledView::most_weight() at the volume's middle.

 private:
  Size3 size_;
  int tile_width_;
  std::array<float, 6> overreaches_{};  // By how much more than one voxel.
  std::array<Range, 3> of_axes_;
  std::vector<SlopeBounds> listed_slopes_;
};

}  // namespace twinvox::cuda
