#pragma once

#include "ct/geometry/geometry.h"

namespace twinvox::ct {

/// The numbers below `count`, each about a golden section of them from the one before. Neighbouring views say much the
/// same, so ordered subsets converge sooner in this order.
std::vector<int64_t> scattered_order(int64_t count);

/// Subsets of which each is spread over the whole scan.
struct InterleavedViews {
  std::vector<int64_t> views;  ///< One subset after the other.
  std::vector<Range> subsets;  ///< Places in `views`.
};

/// As many as leave each voxel enough views in every one.
InterleavedViews interleave_views(const Geometry& geometry, const Grid& detector, const Grid& volume);

}  // namespace twinvox::ct
