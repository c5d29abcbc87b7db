#pragma once

#include <functional>
#include <optional>

#include "core/grid.h"
#include "io/file.h"

namespace twinvox {

/// The values shown as black and as white.
struct Window {
  double low = 0, high = 1;
};

struct Preview {
  Path path;
  std::optional<Window> window;  ///< By default, all but the outermost half percent of the values shown.
};

/// Throws an InputError unless the name is that of a PNG file.
void check_preview_name(const Path& path);

/// Gives the samples at some offsets into an image.
using SampleReader = std::function<std::vector<float>(std::span<const int64_t>)>;

/// Draws the x-z, x-y and z-y slices through a voxel side by side, with square pixels.
void write_preview(const Preview& preview, const Grid& grid, const Size3& through, const SampleReader& read);

}  // namespace twinvox
