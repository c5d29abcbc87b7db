#include "report/pictures.h"

#include <png.h>

#include <cmath>
#include <stdexcept>

namespace twinvox::report {
namespace {

/// Evenly spaced, as 0xRRGGBB.
std::vector<int> stops_of(Palette palette) {
  if (palette == Palette::heat) return {0x0b0b2b, 0x2c3f8f, 0x1f8a9a, 0x6cc76a, 0xfbe84a};
  if (palette == Palette::diverging) return {0x1c4f9e, 0x7fb0dc, 0xf7f7f7, 0xee9b7c, 0xac1f2a};
  return {0x000000, 0xffffff};
}

std::vector<png_byte> colour_map(Palette palette) {
  const std::vector<int> stops = stops_of(palette);
  std::vector<png_byte> map;
  for (int level = 0; level < 256; ++level) {
    const double at = level / 255.0 * static_cast<double>(stops.size() - 1);
    const size_t below = std::min(static_cast<size_t>(at), stops.size() - 2);
    for (const int shift : {16, 8, 0}) {
      const auto part = [&](size_t stop) { return static_cast<double>(stops[stop] >> shift & 255); };
      map.push_back(std::lround(std::lerp(part(below), part(below + 1), at - static_cast<double>(below))));
    }
  }
  return map;
}

std::string base64_of(std::span<const png_byte> bytes) {
  constexpr std::string_view digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string text;
  for (size_t at = 0; at < bytes.size(); at += 3) {
    unsigned group = 0;
    for (size_t k = 0; k < 3; ++k) group = group << 8 | (at + k < bytes.size() ? bytes[at + k] : 0);
    for (size_t k = 0; k < 4; ++k) text += at + k <= bytes.size() ? digits[group >> (18 - 6 * k) & 63] : '=';
  }
  return text;
}

}  // namespace

std::string picture_address(const Panel& panel, const Window& window, Palette palette) {
  std::vector<png_byte> levels(panel.values.size());
  std::ranges::transform(panel.values, levels.begin(), [&](float value) { return level_in(window, value); });
  png_image image{.version = PNG_IMAGE_VERSION,
                  .width = static_cast<png_uint_32>(panel.width),
                  .height = static_cast<png_uint_32>(panel.height),
                  .format = PNG_FORMAT_RGB_COLORMAP,
                  .colormap_entries = 256};
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
  std::vector<png_byte> file(size);
  if (png_image_write_to_memory(&image, file.data(), &size, 0, levels.data(), 0, colour_map(palette).data()) == 0)
    throw std::runtime_error(fmt::format("cannot draw a picture: {}", image.message));
  return "data:image/png;base64," + base64_of(std::span(file).first(size));
}

Html colour_bar(const Window& window, Palette palette, const std::string& unit) {
  std::string colours;
  for (const int stop : stops_of(palette)) colours += fmt::format(",#{:06x}", stop);
  return html("<div class=scale>{}<i style='background:linear-gradient(90deg{})'></i>{} {}</div>", rounded(window.low),
              colours, rounded(window.high), unit);
}

Html views(const std::vector<View>& row, const Window& window, Palette palette, const std::string& unit) {
  constexpr double tallest_pixels = 420;
  const double tallest = std::ranges::max(row, {}, &View::height).height;
  Html all;
  for (const auto& [label, panel, width, height] : row) {
    all +=
        html("<div style='flex:0 1 {:.1f}px'><img alt='{}' style='aspect-ratio:{:.5f}' src='{}'><span>{}</span></div>",
             tallest_pixels * width / tallest, label, width / height, picture_address(panel, window, palette), label);
  }
  return html("<div class=views>{}</div>{}", all, colour_bar(window, palette, unit));
}

Window window_of(const std::vector<View>& row) {
  std::vector<Panel> panels(row.size());
  std::ranges::transform(row, panels.begin(), &View::panel);
  return twinvox::window_of(panels);
}

std::vector<View> views_of(std::array<Panel, 3> panels) {
  std::vector<View> row;
  for (const char* label : {"x-z", "x-y", "z-y"}) {
    Panel& panel = panels[row.size()];
    // A single slice would be too thin to see.
    const auto width = static_cast<double>(std::max<int64_t>(panel.width, 8));
    const auto height = static_cast<double>(std::max<int64_t>(panel.height, 8));
    row.push_back({label, std::move(panel), width, height});
  }
  return row;
}

}  // namespace twinvox::report
