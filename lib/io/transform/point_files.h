#pragma once

#include <functional>
#include <optional>

#include "core/grid.h"
#include "io/file/file.h"

// Lists of points, as ANTs, elastix, 3D Slicer and DIR-Lab store them.

namespace twinvox {

struct PointFile {
  std::vector<Vec3> points;  ///< In mm and LPS.
  /// The file with other points in their places, and its names and other columns as they were.
  std::function<std::string(std::span<const Vec3>)> text_with;
};

/// Whether it has the extension of such a list.
bool names_points(const Path& path);

/// `voxels` is the grid that a list of indices refers to. Such a list is written again in mm.
PointFile read_points(const Path& path, const std::optional<Grid>& voxels);

}  // namespace twinvox
