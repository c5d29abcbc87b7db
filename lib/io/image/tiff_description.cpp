#include "io/image/tiff_description.h"

#include <pugixml.hpp>

#include "core/error.h"
#include "core/text.h"
#include "io/image/length_unit.h"

namespace twinvox {
namespace {

constexpr std::string_view grid_key = "twinvox_grid_v1=";

/// What follows `key` on a line.
std::string_view described(std::string_view description, std::string_view key) {
  for (const std::string_view line : words(description, "\n")) {
    if (line.starts_with(key)) return line.substr(key.size());
  }
  return {};
}

/// Pages hold the slices of one time after another. Times or channels alone stay a stack, since programs label a
/// plain one so.
void split_pages(const Path& path, double channels, double slices, double times, StoredImage& image) {
  if (channels > 1 && slices * times > 1) {
    throw InputError("{} is a hyperstack of {:g} channels; split the channels, and give one of them", path.string(),
                     channels);
  }
  if (slices <= 1 || times <= 1 || slices * times != static_cast<double>(image.grid.size[2])) return;
  image.grid.size[2] = std::llround(slices);
  image.frames = std::llround(times);
}

void apply_imagej(const Path& path, std::string_view description, const std::array<float, 2>& resolution,
                  StoredImage& image) {
  const auto number = [&](std::string_view key, double fallback) {
    return parse_number(described(description, key)).value_or(fallback);
  };
  split_pages(path, number("channels=", 1), number("slices=", 1), number("frames=", 1), image);
  if (const double function = number("cf=", -1); function == 0) {
    image.rescales = {{number("c1=", 1), number("c0=", 0)}};
  } else if (function > 0) {
    throw InputError("{} has an ImageJ calibration that is no straight line; save it as 32-bit", path.string());
  }
  const std::optional<double> unit = millimetres_in(described(description, "unit="), 0, image);
  if (!unit || !(resolution[0] > 0 && resolution[1] > 0)) return;
  image.sized_axes = 3;
  const double y_unit = millimetres_in(described(description, "yunit="), 1, image).value_or(*unit);
  const double z_unit = millimetres_in(described(description, "zunit="), 2, image).value_or(*unit);
  // ImageJ leaves out a spacing of 1.
  image.grid.spacing = {*unit / resolution[0], y_unit / resolution[1], z_unit * std::abs(number("spacing=", 1))};
}

void apply_ome(const Path& path, std::string_view description, StoredImage& image) {
  pugi::xml_document document;
  document.load_buffer(description.data(), description.size());
  const pugi::xml_node pixels = document.select_node("//*[local-name()='Pixels']").node();
  const auto size = [&](const char* name) { return pixels.attribute(name).as_double(1); };
  const std::string_view order = pixels.attribute("DimensionOrder").value();
  if (order.find('T') < order.find('Z') && size("SizeT") > 1 && size("SizeZ") > 1)
    throw InputError("{} is a hyperstack that holds all times of one slice together; save it from ImageJ",
                     path.string());
  // Channels may lie in files of their own, or be the samples of a pixel.
  const bool interleaves_channels = static_cast<double>(image.grid.size[2]) > size("SizeZ") * size("SizeT");
  split_pages(path, interleaves_channels ? size("SizeC") : 1, size("SizeZ"), size("SizeT"), image);
  for (int axis = 0; axis < 3; ++axis) {
    const std::string name = std::string("PhysicalSize") + "XYZ"[axis];
    const double spacing = pixels.attribute(name.c_str()).as_double();
    const std::optional<double> unit =
        millimetres_in(pixels.attribute((name + "Unit").c_str()).as_string("um"), axis, image);
    if (!(spacing > 0) || !unit) return;
    image.grid.spacing[axis] = *unit * spacing;
    image.sized_axes = std::max(image.sized_axes, axis + 1);
  }
}

}  // namespace

std::string tiff_description(const Grid& grid) {
  std::string text(grid_key);
  const Mat3& axes = grid.direction;
  for (const Vec3& part : {grid.spacing, grid.origin, axes.rows[0], axes.rows[1], axes.rows[2]}) {
    text += fmt::format("{} {} {} ", part.x, part.y, part.z);
  }
  return text + "\n";
}

int64_t imagej_planes(std::string_view description) {
  const double count = parse_number(described(description, "images=")).value_or(0);
  return count > 0 && count <= max_axis_samples ? static_cast<int64_t>(count) : 0;
}

void apply_tiff_description(const Path& path, std::string_view description, const std::array<float, 2>& resolution,
                            StoredImage& image) {
  if (const std::vector<std::string_view> numbers = words(described(description, grid_key)); numbers.size() == 15) {
    const auto at = [&](size_t first) {
      const auto number = [&](size_t index) { return parse_number(numbers[first + index]).value_or(NAN); };
      return Vec3{number(0), number(1), number(2)};
    };
    image.grid = {image.grid.size, at(0), at(3), {{at(6), at(9), at(12)}}};
    image.sized_axes = 3;
    return;
  }
  const Grid tagged = image.grid;
  if (description.starts_with("ImageJ=")) apply_imagej(path, description, resolution, image);
  if (description.find("<OME") != std::string_view::npos) apply_ome(path, description, image);
  image.corrects_first_release =
      norm(image.grid.spacing - tagged.spacing) > 0 || image.frames > 1 || image.is_rescaled();
}

}  // namespace twinvox
