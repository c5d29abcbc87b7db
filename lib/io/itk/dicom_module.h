#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

// The part of DICOM that needs GDCM: parsing, decompression and encoding. image/dicom_format.cpp interprets the result.

namespace twinvox {

/// The bytes of some elements by their tags, such as 0x00280030. Numbers are little-endian.
using DicomElements = std::map<std::uint32_t, std::string>;

struct DicomHeader {
  DicomElements common;               ///< With what the functional groups share.
  std::vector<DicomElements> frames;  ///< The functional groups of each frame, if it has them.
  /// Where the pixels start and how many bytes they have, if they lie in the file as they would in memory.
  std::int64_t plain_offset = 0, plain_bytes = 0;
  bool is_big_endian = false;
};

/// The items of an RT structure set. Each region also has the file's character set, and each contour the number of its
/// structure.
struct DicomStructures {
  std::vector<DicomElements> regions, contours;
};

struct DicomModule {
  /// Nothing if the file is truncated, which GDCM itself would mend with zeros, or holds no image.
  std::optional<DicomHeader> (*read_header)(const std::string& path, std::span<const std::uint32_t> tags);
  /// The stored values of all frames. Empty if they do not decode.
  std::vector<char> (*read_pixels)(const std::string& path);
  /// The start of an explicit little-endian file, up to its 16-bit pixels. Empty if the elements make none.
  std::string (*encode_header)(const DicomElements& elements, std::uint32_t pixel_bytes);
  /// Nothing if the file is no structure set. It is empty if the file is truncated, or unless `with_items`.
  std::optional<DicomStructures> (*read_structures)(const std::string& path, bool with_items);
};

}  // namespace twinvox

extern "C" __attribute__((visibility("default"))) const twinvox::DicomModule* twinvox_dicom();
