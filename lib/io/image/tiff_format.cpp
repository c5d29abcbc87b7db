#include <tiffio.h>

#include <cstdio>
#include <cstring>
#include <map>
#include <memory>
#include <pugixml.hpp>

#include "core/error.h"
#include "core/text.h"
#include "io/image/formats.h"
#include "io/image/headers.h"

namespace twinvox {
namespace {

using Tiff = std::unique_ptr<TIFF, void (*)(TIFF*)>;

thread_local std::string last_error;

void keep_error(const char* /*module*/, const char* format, va_list values) {
  std::array<char, 256> text{};
  std::vsnprintf(text.data(), text.size(), format, values);
  last_error = text.data();
}

Tiff open_tiff(const Path& path, const char* mode) {
  [[maybe_unused]] static const auto replaced =
      std::pair(TIFFSetErrorHandler(keep_error), TIFFSetWarningHandler(nullptr));
  last_error.clear();
  return {TIFFOpen(path.c_str(), mode), TIFFClose};
}

[[noreturn]] void reject_damaged(const Path& path) {
  throw InputError("{} is damaged or truncated ({}); copy or export it again", path.string(), last_error);
}

template <typename Value>
Value field(const Tiff& tiff, uint32_t tag) {
  Value value{};
  TIFFGetFieldDefaulted(tiff.get(), tag, &value);
  return value;
}

struct Page {
  explicit Page(const Tiff& tiff)
      : columns(field<uint32_t>(tiff, TIFFTAG_IMAGEWIDTH)),
        rows(field<uint32_t>(tiff, TIFFTAG_IMAGELENGTH)),
        bits(field<uint16_t>(tiff, TIFFTAG_BITSPERSAMPLE)),
        format(field<uint16_t>(tiff, TIFFTAG_SAMPLEFORMAT)),
        samples(field<uint16_t>(tiff, TIFFTAG_SAMPLESPERPIXEL)),
        planar(samples > 1 && field<uint16_t>(tiff, TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE),
        bottom_up(field<uint16_t>(tiff, TIFFTAG_ORIENTATION) == ORIENTATION_BOTLEFT) {}
  bool operator==(const Page&) const = default;

  int64_t columns, rows;
  int bits, format, samples;
  bool planar, bottom_up;
};

PixelType pixel_type(const Path& path, const Page& page) {
  static const std::map<std::pair<int, int>, PixelType> types{
      {{SAMPLEFORMAT_UINT, 8}, PixelType::uint8},      {{SAMPLEFORMAT_INT, 8}, PixelType::int8},
      {{SAMPLEFORMAT_UINT, 16}, PixelType::uint16},    {{SAMPLEFORMAT_INT, 16}, PixelType::int16},
      {{SAMPLEFORMAT_UINT, 32}, PixelType::uint32},    {{SAMPLEFORMAT_INT, 32}, PixelType::int32},
      {{SAMPLEFORMAT_UINT, 64}, PixelType::uint64},    {{SAMPLEFORMAT_INT, 64}, PixelType::int64},
      {{SAMPLEFORMAT_IEEEFP, 32}, PixelType::float32}, {{SAMPLEFORMAT_IEEEFP, 64}, PixelType::float64}};
  const auto found = types.find({page.format, page.bits});
  if (found == types.end() || page.planar) {
    throw InputError(
        "{} has {} samples of {} bits in a layout that twinvox does not read; save it as 16-bit or 32-bit grey",
        path.string(), page.samples, page.bits);
  }
  return found->second;
}

bool is_thumbnail(const Tiff& tiff) {
  return TIFFCurrentDirectory(tiff.get()) > 0 &&
         (field<uint32_t>(tiff, TIFFTAG_SUBFILETYPE) & FILETYPE_REDUCEDIMAGE) != 0;
}

template <typename Visit>
void for_each_page(const Path& path, const Tiff& tiff, const Visit& visit) {
  for (bool more = true; more;) {
    if (!is_thumbnail(tiff)) visit();
    more = TIFFLastDirectory(tiff.get()) == 0;
    if (more && TIFFReadDirectory(tiff.get()) == 0) reject_damaged(path);
  }
}

/// Where the page's pixels start, if they lie in the file as they would in memory.
std::optional<int64_t> plain_offset(const Tiff& tiff) {
  if (TIFFIsTiled(tiff.get()) != 0 || field<uint16_t>(tiff, TIFFTAG_COMPRESSION) != COMPRESSION_NONE ||
      Page(tiff).bottom_up) {
    return std::nullopt;
  }
  const uint64_t first = TIFFGetStrileOffset(tiff.get(), 0), strip_bytes = TIFFStripSize64(tiff.get());
  for (uint32_t strip = 1; strip < TIFFNumberOfStrips(tiff.get()); ++strip) {
    if (TIFFGetStrileOffset(tiff.get(), strip) != first + strip * strip_bytes) return std::nullopt;
  }
  return static_cast<int64_t>(std::min<uint64_t>(first, uint64_t{1} << 62));
}

void decode_page(const Path& path, const Tiff& tiff, const ByteSink& sink) {
  const Page page(tiff);
  const int64_t pixel_bytes = int64_t{page.samples} * page.bits / 8, row_bytes = page.columns * pixel_bytes;
  const auto pixels = std::make_unique_for_overwrite<std::byte[]>(page.rows * row_bytes);
  const auto row_at = [&](int64_t row) {
    return pixels.get() + (page.bottom_up ? page.rows - 1 - row : row) * row_bytes;
  };
  if (TIFFIsTiled(tiff.get()) == 0) {
    for (uint32_t row = 0; row < page.rows; ++row) {
      if (TIFFReadScanline(tiff.get(), row_at(row), row, 0) < 0) reject_damaged(path);
    }
  } else {
    const int64_t width = field<uint32_t>(tiff, TIFFTAG_TILEWIDTH);
    const auto tile = std::make_unique_for_overwrite<std::byte[]>(TIFFTileSize64(tiff.get()));
    for (const Range rows : split({0, page.rows}, field<uint32_t>(tiff, TIFFTAG_TILELENGTH))) {
      for (const Range columns : split({0, page.columns}, width)) {
        if (TIFFReadTile(tiff.get(), tile.get(), columns.begin, rows.begin, 0, 0) < 0) reject_damaged(path);
        for (int64_t row = 0; row < rows.size(); ++row) {
          std::memcpy(row_at(rows.begin + row) + columns.begin * pixel_bytes, tile.get() + row * width * pixel_bytes,
                      columns.size() * pixel_bytes);
        }
      }
    }
  }
  sink({pixels.get(), static_cast<size_t>(page.rows * row_bytes)});
}

void apply_resolution(uint16_t unit, const std::array<float, 2>& resolution, StoredImage& image) {
  const bool is_given = unit != RESUNIT_NONE && resolution[0] > 0 && resolution[1] > 0;
  for (int axis = 0; axis < 2 && is_given; ++axis)
    image.grid.spacing[axis] = (unit == RESUNIT_INCH ? 25.4 : 10.0) / resolution[axis];
  // Programs that know no pixel size write these.
  const bool is_default = unit == RESUNIT_INCH && (resolution[0] == 1 || resolution[0] == 72 || resolution[0] == 96);
  image.sized_axes = is_given && !is_default ? 2 : 0;
}

// TIFF has no tags for an origin, a direction or a distance between pages, so programs keep them in the first page's
// description: twinvox, ImageJ and OME each in their own way.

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
    const double shift = image.type == PixelType::int16 ? imagej_int16_shift : 0;
    image.rescales = {{number("c1=", 1), number("c0=", 0) + shift * number("c1=", 1)}};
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

/// The count of planes that ImageJ wrote, or 0.
int64_t imagej_planes(std::string_view description) {
  const double count = parse_number(described(description, "images=")).value_or(0);
  return count > 0 && count <= max_axis_samples ? static_cast<int64_t>(count) : 0;
}

/// Adds what a description says to an image whose planes are the file's pages. `resolution` holds the first page's
/// pixels for each unit, or zeros.
void apply_tiff_description(const Path& path, std::string_view description, const std::array<float, 2>& resolution,
                            StoredImage& image) {
  if (const std::vector<std::string_view> numbers = words(described(description, tiff_grid_key));
      numbers.size() == 15) {
    const auto at = [&](size_t first) {
      const auto number = [&](size_t index) { return parse_number(numbers[first + index]).value_or(NAN); };
      return Vec3{number(0), number(1), number(2)};
    };
    if (description.starts_with("ImageJ=")) apply_imagej(path, description, resolution, image);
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

}  // namespace

StoredImage inspect_tiff(const Path& path) {
  const Tiff tiff = open_tiff(path, "rm");
  if (!tiff) reject_damaged(path);
  const Page first(tiff);
  if (field<uint16_t>(tiff, TIFFTAG_ORIENTATION) != ORIENTATION_TOPLEFT && !first.bottom_up) {
    throw InputError("{} is tagged as mirrored or turned; save it upright", path.string());
  }
  StoredImage image{.type = pixel_type(path, first), .components = first.samples};
  const char* text = field<const char*>(tiff, TIFFTAG_IMAGEDESCRIPTION);
  const std::string description = text == nullptr ? "" : text;
  const std::array resolution{field<float>(tiff, TIFFTAG_XRESOLUTION), field<float>(tiff, TIFFTAG_YRESOLUTION)};
  apply_resolution(field<uint16_t>(tiff, TIFFTAG_RESOLUTIONUNIT), resolution, image);
  int64_t pages = 0;
  for_each_page(path, tiff, [&] {
    if (Page(tiff) != first) {
      throw InputError("page {} of {} differs in size or type from the first; export all pages alike", pages + 1,
                       path.string());
    }
    ++pages;
    if (const std::optional<int64_t> offset = plain_offset(tiff)) image.offsets.push_back(*offset);
  });
  const bool is_plain = std::ssize(image.offsets) == pages;
  // Past 4 GiB ImageJ describes only the first page, and the others follow it.
  if (is_plain && pages == 1 && imagej_planes(description) > 1 &&
      File::open_to_read(path).size() >= 2 * first.rows * first.columns * first.bits / 8) {
    pages = imagej_planes(description);
  }
  image.grid.size = {first.columns, first.rows, pages};
  apply_tiff_description(path, description, resolution, image);
  image.byte_swapped = is_plain && TIFFIsByteSwapped(tiff.get()) != 0;
  if (is_plain) return image;
  image.decode = [path](const ByteSink& sink) {
    const Tiff again = open_tiff(path, "rm");
    if (!again) reject_damaged(path);
    for_each_page(path, again, [&] { decode_page(path, again, sink); });
  };
  return image;
}

}  // namespace twinvox
