#include "report/preview.h"

#include <png.h>

#include "core/error.h"
#include "core/text.h"

namespace twinvox {
namespace {

constexpr int64_t panel_gap = 8;

Panel slice_of(const Grid& grid, Size3 index, int across, int down, double pixel_size, const SampleReader& read) {
  const auto pixels_along = [&](int axis) {
    return std::max<int64_t>(1, std::llround(static_cast<double>(grid.size[axis]) * grid.spacing[axis] / pixel_size));
  };
  Panel panel{pixels_along(across), pixels_along(down)};
  std::vector<int64_t> offsets;
  for (int64_t row = 0; row < panel.height; ++row) {
    index[down] = (2 * row + 1) * grid.size[down] / (2 * panel.height);
    for (int64_t column = 0; column < panel.width; ++column) {
      index[across] = (2 * column + 1) * grid.size[across] / (2 * panel.width);
      offsets.push_back((index[2] * grid.size[1] + index[1]) * grid.size[0] + index[0]);
    }
  }
  panel.values = read(offsets);
  return panel;
}

}  // namespace

std::array<Panel, 3> slices_through(const Grid& grid, const Size3& through, const SampleReader& read,
                                    int64_t longest_side) {
  double pixel_size = 0;
  for (int axis = 0; axis < 3; ++axis) {
    pixel_size = std::max(pixel_size, static_cast<double>(grid.size[axis]) * grid.spacing[axis] / longest_side);
  }
  return {slice_of(grid, through, 0, 2, pixel_size, read), slice_of(grid, through, 0, 1, pixel_size, read),
          slice_of(grid, through, 2, 1, pixel_size, read)};
}

Window window_of(std::span<const Panel> panels) {
  std::vector<float> values;
  for (const Panel& panel : panels)
    std::ranges::copy_if(panel.values, back_inserter(values), [](float value) { return std::isfinite(value); });
  if (values.empty()) return {};
  std::ranges::sort(values);
  const Window most{values[values.size() / 200], values[values.size() - 1 - values.size() / 200]};
  return most.high > most.low ? most : Window{values.front(), values.back()};
}

unsigned char level_in(const Window& window, double value) {
  const double level = window.high > window.low ? (value - window.low) / (window.high - window.low) : 0;
  return std::isnan(level) ? 255 : std::lround(255 * std::clamp(level, 0.0, 1.0));
}

void check_preview_name(const Path& path) {
  if (lower_case(path.extension().string()) != ".png")
    throw InputError("the picture {} must be named *.png", path.string());
}

void write_preview(const Preview& preview, const Grid& grid, const Size3& through, const SampleReader& read) {
  write_panels(preview, slices_through(grid, through, read));
}

void write_panels(const Preview& preview, std::span<const Panel> panels) {
  const Window window = preview.window ? *preview.window : window_of(panels);
  int64_t width = -panel_gap;
  for (const Panel& panel : panels) width += panel.width + panel_gap;
  const int64_t height = std::ranges::max_element(panels, {}, &Panel::height)->height;
  std::vector<unsigned char> grey(width * height);
  int64_t left = 0;
  for (const Panel& panel : panels) {
    for (int64_t at = 0; at < std::ssize(panel.values); ++at) {
      grey[((height - panel.height) / 2 + at / panel.width) * width + left + at % panel.width] =
          level_in(window, panel.values[at]);
    }
    left += panel.width + panel_gap;
  }
  write_png(preview.path, width, height, grey);
}

void write_png(const Path& path, int64_t width, int64_t height, std::span<const unsigned char> pixels) {
  png_image image{.version = PNG_IMAGE_VERSION,
                  .width = static_cast<png_uint_32>(width),
                  .height = static_cast<png_uint_32>(height),
                  .format = std::ssize(pixels) == width * height ? PNG_FORMAT_GRAY : PNG_FORMAT_RGB};
  if (png_image_write_to_file(&image, path.c_str(), 0, pixels.data(), 0, nullptr) == 0) {
    throw std::runtime_error(
        fmt::format("cannot write {}: {}. Free some space on its disk", path.string(), image.message));
  }
}

}  // namespace twinvox
