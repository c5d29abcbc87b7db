#pragma once

#include <functional>
#include <optional>

#include "core/grid.h"
#include "io/file/file.h"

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

/// Row by row, from the top.
struct Panel {
  int64_t width = 0, height = 0;
  std::vector<float> values;
};

/// The x-z, x-y and z-y slices through a voxel, with square pixels of which the longest axis has `longest_side`.
std::array<Panel, 3> slices_through(const Grid& grid, const Size3& through, const SampleReader& read,
                                    int64_t longest_side = 512);

/// All but the outermost half percent of the values.
Window window_of(std::span<const Panel> panels);

/// From 0 to 255, which NaN gets too.
unsigned char level_in(const Window& window, double value);

/// Draws panels side by side.
void write_panels(const Preview& preview, std::span<const Panel> panels);

/// Draws the three slices through a voxel side by side.
void write_preview(const Preview& preview, const Grid& grid, const Size3& through, const SampleReader& read);

/// A pixel is one byte of grey, or three of red, green and blue.
void write_png(const Path& path, int64_t width, int64_t height, std::span<const unsigned char> pixels);

}  // namespace twinvox
