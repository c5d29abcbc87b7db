#include "report/pictures.h"

#include <png.h>

#include <cmath>
#include <limits>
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

/// A data: address of a PNG. Without a colour map there are three levels for each pixel.
std::string png_address(const Panel& panel, const std::vector<png_byte>& levels, const std::vector<png_byte>& colours) {
  png_image image{.version = PNG_IMAGE_VERSION,
                  .width = static_cast<png_uint_32>(panel.width),
                  .height = static_cast<png_uint_32>(panel.height),
                  .format = colours.empty() ? PNG_FORMAT_RGB : PNG_FORMAT_RGB_COLORMAP,
                  .colormap_entries = static_cast<png_uint_32>(colours.size() / 3)};
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
  std::vector<png_byte> file(size);
  if (png_image_write_to_memory(&image, file.data(), &size, 0, levels.data(), 0, colours.data()) == 0)
    throw std::runtime_error(fmt::format("cannot draw a picture: {}", image.message));
  return "data:image/png;base64," + base64_of(std::span(file).first(size));
}

std::string picture_address(const Panel& panel, const Window& window, Palette palette) {
  std::vector<png_byte> levels(panel.values.size());
  std::ranges::transform(panel.values, levels.begin(), [&](float value) { return level_in(window, value); });
  return png_address(panel, levels, colour_map(palette));
}

Html side_by_side(const std::vector<View>& row, const std::function<std::string(size_t)>& address_of) {
  constexpr double tallest_pixels = 420;
  const double tallest = std::ranges::max(row, {}, &View::height).height;
  Html all;
  for (size_t place = 0; const auto& [label, panel, width, height] : row) {
    all +=
        html("<div style='flex:0 1 {:.1f}px'><img alt='{}' style='aspect-ratio:{:.5f}' src='{}'><span>{}</span></div>",
             tallest_pixels * width / tallest, label, width / height, address_of(place++), label);
  }
  return html("<div class=views>{}</div>", all);
}

Html colour_bar(const Window& window, Palette palette, const std::string& unit) {
  std::string colours;
  for (const int stop : stops_of(palette)) colours += fmt::format(",#{:06x}", stop);
  return html("<div class=scale>{}<i style='background:linear-gradient(90deg{})'></i>{} {}</div>", rounded(window.low),
              colours, rounded(window.high), unit);
}

constexpr double chart_width = 520, plot_left = 52, plot_right = 510, plot_top = 8, below_plot = 38;

/// From values to positions in the drawing.
struct Scale {
  double low, high, from, to;

  double operator()(double value) const { return from + (to - from) * (value - low) / (high - low); }

  /// Round values, about five of them.
  std::vector<double> ticks(double least_step = 0) const {
    const double wanted = std::max(std::abs(high - low) / 6, least_step);
    const double power = std::pow(10, std::floor(std::log10(wanted)));
    const double step = power * (wanted <= power ? 1 : wanted <= 2 * power ? 2 : wanted <= 5 * power ? 5 : 10);
    std::vector<double> values;
    const double first = std::ceil(std::min(low, high) / step);
    for (int k = 0; k < 10 && (first + k) * step <= std::max(low, high); ++k)
      values.push_back((first + k) * step + 0.0);
    return values;
  }
};

Scale scale_around(const std::vector<double>& values, double from, double to) {
  double low = std::numeric_limits<double>::max(), high = -low;
  for (const double value : values) {
    if (std::isfinite(value)) low = std::min(low, value), high = std::max(high, value);
  }
  if (low > high) low = high = 0;
  const double margin =
      high - low > 1e-6 * std::abs(high) + 1e-30 ? 0.06 * (high - low) : std::max(std::abs(high), 1.0);
  return {low - margin, high + margin, from, to};
}

/// Each of `count` values gets a cell.
Scale scale_of(const Axis& axis, int64_t count, double from, double to) {
  return {axis.first - axis.step / 2, axis.first + (static_cast<double>(count) - 0.5) * axis.step, from, to};
}

Html across_labels(const Scale& x, double bottom, const std::string& label, double least_step) {
  Html marks;
  for (const double tick : x.ticks(least_step)) {
    marks += html("<path class=grid d='M{0:.1f} {1}v4'/><text x={0:.1f} y={2} text-anchor=middle>{3:g}</text>", x(tick),
                  bottom, bottom + 17, tick);
  }
  return html("{}<path class=grid d='M{} {}H{}'/><text x={} y={} text-anchor=middle>{}</text>", marks, x.from, bottom,
              x.to, (x.from + x.to) / 2, bottom + 34, label);
}

Html up_labels(const Scale& y, const std::string& label, double least_step) {
  Html marks;
  for (const double tick : y.ticks(least_step)) {
    marks += html("<path class=grid d='M{} {:.1f}H{}'/><text x={} y={:.1f} text-anchor=end>{:g}</text>", plot_left - 4,
                  y(tick), plot_right, plot_left - 7, y(tick) + 4, tick);
  }
  return html("{}<text transform='translate(6 {}) rotate(-90)' text-anchor=middle>{}</text>", marks,
              (y.from + y.to) / 2, label);
}

Html drawing(double height, const Html& content) {
  return html("<svg role=img viewBox='0 0 {} {}' style='max-width:700px'>{}</svg>\n", chart_width, height, content);
}

}  // namespace

Html views(const std::vector<View>& row, const Window& window, Palette palette, const std::string& unit) {
  return side_by_side(row, [&](size_t place) { return picture_address(row[place].panel, window, palette); }) +=
         colour_bar(window, palette, unit);
}

Html colour_views(const std::array<std::vector<View>, 3>& channels, const Window& window) {
  return side_by_side(channels[0], [&](size_t place) {
    std::vector<png_byte> levels(3 * channels[0][place].panel.values.size());
    for (size_t at = 0; at < levels.size(); ++at)
      levels[at] = level_in(window, channels[at % 3][place].panel.values[at / 3]);
    return png_address(channels[0][place].panel, levels, {});
  });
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

Html line_chart(const std::vector<Line>& lines, const Axis& across, const std::string& unit) {
  constexpr double bottom = 180;
  std::vector<double> all;
  for (const Line& line : lines) all.insert(all.end(), line.values.begin(), line.values.end());
  const Scale x = scale_of(across, std::ssize(lines.front().values), plot_left, plot_right);
  const Scale y = scale_around(all, bottom, plot_top);
  Html content = up_labels(y, unit, 0), legend;
  content += across_labels(x, bottom, across.label, across.step);
  for (size_t index = 0; index < lines.size(); ++index) {
    std::string points;
    for (size_t at = 0; at < lines[index].values.size(); ++at) {
      if (const double value = lines[index].values[at]; std::isfinite(value))
        points += fmt::format("{:.1f},{:.1f} ", x(across.first + static_cast<double>(at) * across.step), y(value));
    }
    content += html("<polyline style='stroke:var(--c{})' points='{}'/>", index, points);
    if (!lines[index].name.empty())
      legend += html("<span><i style='background:var(--c{})'></i>{}</span>", index, lines[index].name);
  }
  return html("<div class=legend>{}</div>{}", legend, drawing(bottom + below_plot, content));
}

Html heat_map(const Panel& panel, const Axis& across, const Axis& up, const Window& window, Palette palette,
              const std::string& unit, const std::vector<int64_t>& marks) {
  constexpr double bottom = 230;
  const Scale x = scale_of(across, panel.width, plot_left, plot_right),
              y = scale_of(up, panel.height, bottom, plot_top);
  Html content = up_labels(y, up.label, up.step);
  content += across_labels(x, bottom, across.label, across.step);
  content +=
      html("<image transform='translate({} {}) scale(1 -1)' width={} height={} preserveAspectRatio=none href='{}'/>",
           plot_left, bottom, plot_right - plot_left, bottom - plot_top, picture_address(panel, window, palette));
  for (const int64_t mark : marks) {
    const auto [row, column] = std::div(mark, panel.width);
    content += html("<circle cx={:.1f} cy={:.1f} r=3 fill=none stroke='#111'><title>{} {}, {} {}: {}</title></circle>",
                    x(across.first + column * across.step), y(up.first + row * up.step), across.label, column, up.label,
                    row, rounded(panel.values[mark]));
  }
  return html("{}{}", drawing(bottom + below_plot, content), colour_bar(window, palette, unit));
}

Html dot_chart(const std::vector<Dot>& dots) {
  constexpr double bottom = 70;
  constexpr int most_names = 3;
  std::vector<double> values(dots.size());
  std::ranges::transform(dots, values.begin(), &Dot::value);
  const Scale x = scale_around(values, 10, plot_right);
  Html content = across_labels(x, bottom, "", 0);
  int names = 0;
  for (size_t index = 0; index < dots.size(); ++index) {
    const auto& [name, value, stands_out] = dots[index];
    const bool is_named = stands_out && names < most_names;
    // Steps of the golden ratio scatter any number of dots evenly.
    const double y = is_named ? 14 + 20 * names++ : 10 + 50 * std::fmod(0.618034 * static_cast<double>(index) + 0.5, 1);
    content += html("<circle cx={:.1f} cy={:.1f} r=4 style='fill:var(--{});opacity:{}'><title>{}: {}</title></circle>",
                    x(value), y, stands_out ? "doubtful" : "c0", stands_out ? 1 : 0.45, name, rounded(value));
    if (!is_named) continue;
    const bool is_left = x(value) < chart_width / 2;
    content += html("<text x={:.1f} y={} text-anchor={}>{}</text>", x(value) + (is_left ? 9 : -9), y + 4,
                    is_left ? "start" : "end", name.size() > 32 ? name.substr(0, 29) + "..." : name);
  }
  return drawing(bottom + 22, content);
}

}  // namespace twinvox::report
