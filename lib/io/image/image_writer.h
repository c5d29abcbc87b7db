#pragma once

#include <mutex>
#include <optional>
#include <vector>

#include "io/file/file.h"
#include "io/image/stored_image.h"

namespace twinvox {

/// An image that any thread or process may write in parts. The extension sets the format.
class ImageWriter {
 public:
  /// Throws an InputError for an unknown extension. Touches no file.
  ImageWriter(const Path& path, const Grid& grid, const Storage& storage = {});

  /// What the finished image consists of: its path, and that of its pixels if they are apart.
  std::vector<Path> files() const;

  /// With the plain copy from which a TIFF or a compressed file is made.
  DiskNeed disk() const;

  /// Whether reserve() has made the file for this image.
  bool is_reserved() const;
  /// Claims the disk space, and keeps pixels that were written before.
  void reserve() const;
  /// Writes consecutive float32 samples of a box, starting `offset` samples into it. Planes run on through the frames.
  void write(const Box& box, int64_t offset, std::span<const float> samples) const;
  /// Writes samples of any type, starting `offset` samples into the image.
  void write_stored(int64_t offset, std::span<const std::byte> samples) const;
  /// Reads float32 samples back, until finish().
  std::vector<float> read(std::span<const int64_t> offsets) const;
  /// A checksum of the samples of a box. Planes run on through the frames.
  std::uint32_t checksum(const Box& box, std::uint32_t so_far = 0) const;
  /// Completes the files once every sample is written.
  void finish() const;

 private:
  enum class Packing { attached, detached, gzip, tiff };

  int64_t pixel_offset() const { return packing_ == Packing::detached ? 0 : std::ssize(header_); }
  int64_t bytes() const { return pixel_offset() + bytes_of(storage_.type) * storage_.frames * grid_.samples(); }

  Path path_, pixel_file_;
  Grid grid_;
  Storage storage_;
  Packing packing_ = Packing::attached;
  std::string header_;

  // Opened by the first write.
  mutable std::once_flag opening_;
  mutable std::optional<File> file_;
  mutable std::optional<MappedFile> mapping_;
};

}  // namespace twinvox
