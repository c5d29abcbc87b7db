#include <fmt/format.h>
#include <tiff.h>

#include <cmath>

#include "core/text.h"
#include "io/image/headers.h"

// libtiff cannot describe pixels that it does not write itself, so the directories are made here (TIFF 6.0, section 2).

namespace twinvox {
namespace {

std::string little_endian(uint64_t value, size_t bytes) { return {reinterpret_cast<const char*>(&value), bytes}; }

/// The nearest fraction of two 32-bit numbers, by continued fractions.
std::string tiff_rational(double value) {
  std::array<double, 2> now{1, 0}, before{0, 1};
  double rest = std::clamp(value, 1.0 / INT32_MAX, double{INT32_MAX});
  for (;;) {
    const double whole = std::floor(rest);
    const std::array next{whole * now[0] + before[0], whole * now[1] + before[1]};
    if (!(std::max(next[0], next[1]) <= INT32_MAX)) break;
    before = now, now = next, rest = 1 / (rest - whole);
  }
  return little_endian(static_cast<uint64_t>(now[0]), 4) + little_endian(static_cast<uint64_t>(now[1]), 4);
}

std::string tiff_description(const Grid& grid, PixelType type, const Meaning& meaning) {
  std::string text;
  if (meaning.is_for_imagej) {
    text = "ImageJ=1.11a\n";
    if (grid.size[2] > 1) text += fmt::format("images={0}\nslices={0}\n", grid.size[2]);
    text += fmt::format("unit=mm\nspacing={}\n", grid.spacing.z);
  }
  if (const std::optional<Rescale>& rescale = meaning.rescale) {
    const double shift = type == PixelType::int16 ? imagej_int16_shift : 0;
    text += fmt::format("cf=0\nc0={}\nc1={}\nvunit={}\n", of_fixed_width(rescale->intercept - shift * rescale->slope),
                        of_fixed_width(rescale->slope), meaning.unit.empty() ? "Gray Value" : meaning.unit);
  }
  text += tiff_grid_key;
  const Mat3& axes = grid.direction;
  for (const Vec3& part : {grid.spacing, grid.origin, axes.rows[0], axes.rows[1], axes.rows[2]})
    text += fmt::format("{} {} {} ", part.x, part.y, part.z);
  return text + "\n" + '\0';
}

struct TiffEntry {
  int tag;
  TIFFDataType type;
  std::string value;
};

/// A directory at `offset`, followed by the values that its entries have no room for. `word` is the bytes of an offset.
/// The next directory lies at `next`, or follows at once if there is no such value.
std::string tiff_directory(const std::vector<TiffEntry>& entries, size_t word, int64_t offset,
                           std::optional<int64_t> next) {
  std::string table = little_endian(entries.size(), word == 8 ? 8 : 2), values;
  const size_t end = offset + table.size() + entries.size() * (4 + 2 * word) + word;
  for (const auto& [tag, type, value] : entries) {
    table +=
        little_endian(tag, 2) + little_endian(type, 2) + little_endian(type == TIFF_ASCII ? value.size() : 1, word);
    if (value.size() <= word) {
      table += value + std::string(word - value.size(), '\0');
    } else {
      table += little_endian(end + values.size(), word);
      values += value + std::string(value.size() % 2, '\0');
    }
  }
  return table + little_endian(next.value_or(end + values.size()), word) + values;
}

}  // namespace

Wrapping tiff_wrapping(const Grid& grid, PixelType type, const Meaning& meaning) {
  constexpr int64_t header_bytes = 2048, most_directory_bytes = 512;  // No description reaches 1000 bytes.
  const int64_t page_bytes = bytes_of(type) * grid.size[0] * grid.size[1], pages = grid.size[2];
  const size_t word = (page_bytes + most_directory_bytes) * pages < 4 * gibibyte - mebibyte ? 4 : 8;
  const TIFFDataType offset_type = word == 8 ? TIFF_LONG8 : TIFF_LONG;
  const int format = type == PixelType::float32 ? SAMPLEFORMAT_IEEEFP
                     : type == PixelType::int16 ? SAMPLEFORMAT_INT
                                                : SAMPLEFORMAT_UINT;
  const double millimetres = meaning.is_for_imagej ? 1 : 10;
  const auto entries = [&](int64_t page) {
    const auto small = [](int tag, int value) { return TiffEntry{tag, TIFF_SHORT, little_endian(value, 2)}; };
    const auto large = [](int tag, int64_t value) { return TiffEntry{tag, TIFF_LONG, little_endian(value, 4)}; };
    std::vector<TiffEntry> all{
        large(TIFFTAG_IMAGEWIDTH, grid.size[0]),
        large(TIFFTAG_IMAGELENGTH, grid.size[1]),
        small(TIFFTAG_BITSPERSAMPLE, 8 * bytes_of(type)),
        small(TIFFTAG_COMPRESSION, COMPRESSION_NONE),
        small(TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISBLACK),
        {TIFFTAG_STRIPOFFSETS, offset_type, little_endian(header_bytes + page * page_bytes, word)},
        small(TIFFTAG_SAMPLESPERPIXEL, 1),
        large(TIFFTAG_ROWSPERSTRIP, grid.size[1]),
        {TIFFTAG_STRIPBYTECOUNTS, offset_type, little_endian(page_bytes, word)},
        {TIFFTAG_XRESOLUTION, TIFF_RATIONAL, tiff_rational(millimetres / grid.spacing.x)},
        {TIFFTAG_YRESOLUTION, TIFF_RATIONAL, tiff_rational(millimetres / grid.spacing.y)},
        small(TIFFTAG_RESOLUTIONUNIT, meaning.is_for_imagej ? RESUNIT_NONE : RESUNIT_CENTIMETER),
        small(TIFFTAG_SAMPLEFORMAT, format)};
    if (page == 0) {
      all.insert(std::ranges::find(all, TIFFTAG_STRIPOFFSETS, &TiffEntry::tag),
                 {TIFFTAG_IMAGEDESCRIPTION, TIFF_ASCII, tiff_description(grid, type, meaning)});
    }
    return all;
  };

  const int64_t end_of_pixels = header_bytes + pages * page_bytes;
  Wrapping wrapping{word == 8 ? "II" + little_endian(TIFF_VERSION_BIG, 2) + little_endian(8, 4)
                              : "II" + little_endian(TIFF_VERSION_CLASSIC, 2),
                    std::string(pages > 1 ? end_of_pixels % 2 : 0, '\0')};
  auto& [header, trailer] = wrapping;
  header += little_endian(2 * word, word);
  header += tiff_directory(entries(0), word, std::ssize(header), pages > 1 ? round_up(end_of_pixels, 2) : 0);
  header.resize(header_bytes);
  for (int64_t page = 1; page < pages; ++page) {
    trailer += tiff_directory(entries(page), word, end_of_pixels + std::ssize(trailer),
                              page + 1 < pages ? std::nullopt : std::optional<int64_t>(0));
  }
  return wrapping;
}

}  // namespace twinvox
