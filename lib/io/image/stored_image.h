#pragma once

#include <functional>
#include <optional>

#include "core/findings.h"
#include "core/grid.h"
#include "io/file/file.h"

namespace twinvox {

enum class PixelType { uint8, int8, uint16, int16, uint32, int32, uint64, int64, float32, float64 };

int bytes_of(PixelType type);
std::string name_of(PixelType type);

/// How an output holds its samples.
struct Storage {
  PixelType type = PixelType::float32;
  int64_t frames = 1;
  double frame_seconds = 0;
  bool holds_vectors = false;  ///< The three frames are the components of a displacement field.
};

/// A stored value stands for slope × value + intercept.
struct Rescale {
  double slope = 1, intercept = 0;

  bool operator==(const Rescale&) const = default;
};

/// What three components or frames would mean as a displacement field.
enum class Vectors { unmarked, lps, ras, foreign };

/// What the header of an image file says, and how to get at its pixels.
struct StoredImage {
  Path path;
  Grid grid;
  int64_t frames = 1;        ///< The product of the sizes beyond the third.
  double frame_seconds = 0;  ///< From one to the next, if the file says.
  PixelType type = PixelType::float32;
  int components = 1;  ///< Interleaved.
  Vectors vectors = Vectors::unmarked;
  bool byte_swapped = false;
  std::vector<Rescale> rescales{Rescale()};  ///< One for all planes, or one for each.

  int sized_axes = 3;  ///< How many axes, from the first, have a spacing that the file states.
  std::string series;  ///< DICOM's Series Instance UID.
  std::string series_number, series_description, frame_of_reference;
  std::string dose_units;  ///< Empty unless it is an RT dose.
  bool is_localizer = false;
  std::string misplacement;             ///< Why the planes form no volume on `grid`, if they do not.
  bool corrects_first_release = false;  ///< See Findings.

  Path data_file;
  /// Where the pixels lie as they are in `data_file`: one offset for all planes, or one for each.
  std::vector<int64_t> offsets;
  /// Otherwise this decodes them, in order. It throws an InputError for a damaged file.
  std::function<void(const ByteSink&)> decode;
  /// The same on all threads and with more memory, if the format allows it.
  std::function<void(const ByteSink&)> decode_in_parallel;
  /// Or else this reads any part of a plane, on any thread. Only an ImageStack reads such an image.
  std::function<void(int64_t plane, int64_t offset, std::span<std::byte>, const Path& cache)> fetch;
  bool fills_cache = false;  ///< Whether it keeps what it has decoded in that folder.

  int64_t planes() const { return grid.size[2] * frames; }
  Rescale rescale_of(int64_t plane) const { return rescales[rescales.size() == 1 ? 0 : plane]; }
  bool is_rescaled() const { return std::ranges::count(rescales, Rescale()) < std::ssize(rescales); }
  int64_t row_bytes() const { return grid.size[0] * components * bytes_of(type); }
  int64_t plane_bytes() const { return grid.size[1] * row_bytes(); }
  int64_t plane_offset(int64_t plane) const {
    return offsets.size() == 1 ? offsets[0] + plane * plane_bytes() : offsets[plane];
  }
};

/// Reads a header, and checks that a plain file is long enough. Returns nothing for a file that is no image.
std::optional<StoredImage> inspect_image(const Path& path);

/// As inspect_image, but a file that is no image is an InputError.
StoredImage require_image(const Path& path);

/// For an image whose voxels' positions matter. Refuses one that is no volume, and warns if it states no voxel size.
void check_placement(const StoredImage& image, Findings& findings);

}  // namespace twinvox
