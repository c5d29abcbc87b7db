#include <tiffio.h>

#include <cstdio>
#include <cstring>
#include <map>
#include <memory>

#include "core/error.h"
#include "core/text.h"
#include "io/image/formats.h"
#include "io/image/headers.h"
#include "io/image/tiff_description.h"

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

void write_tiff(const Path& path, const Grid& grid, const File& pixels) {
  const int64_t plane_bytes = 4 * grid.size[0] * grid.size[1];
  const Tiff tiff = open_tiff(path, (plane_bytes + 512) * grid.size[2] < 4 * gibibyte - mebibyte ? "w" : "w8");
  const auto require = [&](bool succeeded) {
    if (!succeeded)
      throw std::runtime_error(
          fmt::format("cannot write {}: {}. Free some space on its disk", path.string(), last_error));
  };
  require(tiff != nullptr);
  std::vector<std::byte> plane(plane_bytes);
  for (int64_t page = 0; page < grid.size[2]; ++page) {
    using Tag = std::pair<uint32_t, int64_t>;
    for (const auto& [tag, value] :
         {Tag{TIFFTAG_IMAGEWIDTH, grid.size[0]}, Tag{TIFFTAG_IMAGELENGTH, grid.size[1]},
          Tag{TIFFTAG_ROWSPERSTRIP, grid.size[1]}, Tag{TIFFTAG_BITSPERSAMPLE, 32},
          Tag{TIFFTAG_SAMPLEFORMAT, SAMPLEFORMAT_IEEEFP}, Tag{TIFFTAG_SAMPLESPERPIXEL, 1},
          Tag{TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISBLACK}, Tag{TIFFTAG_RESOLUTIONUNIT, RESUNIT_CENTIMETER}}) {
      TIFFSetField(tiff.get(), tag, static_cast<uint32_t>(value));
    }
    TIFFSetField(tiff.get(), TIFFTAG_XRESOLUTION, 10 / grid.spacing.x);
    TIFFSetField(tiff.get(), TIFFTAG_YRESOLUTION, 10 / grid.spacing.y);
    if (page == 0) TIFFSetField(tiff.get(), TIFFTAG_IMAGEDESCRIPTION, tiff_description(grid).c_str());
    pixels.read(page * plane_bytes, plane);
    require(TIFFWriteRawStrip(tiff.get(), 0, plane.data(), plane_bytes) == plane_bytes &&
            TIFFWriteDirectory(tiff.get()) != 0);
  }
  sync_descriptor(TIFFFileno(tiff.get()), path);  // libtiff ignores what closing reports.
}

}  // namespace twinvox
