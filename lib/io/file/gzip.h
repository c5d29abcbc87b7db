#pragma once

#include "core/range.h"
#include "io/file/file.h"

// gzip's compression, by ISA-L.

namespace twinvox {

/// Writes a gzip file of one member, which is all that web browsers read. Its blocks are compressed side by side.
class GzipWriter {
 public:
  /// The file must be empty, and outlive this.
  explicit GzipWriter(const File& file);

  /// Leaves the file complete, and may be called again.
  void append(std::span<const std::byte> bytes);

 private:
  const File& file_;
  std::int64_t end_of_blocks_;
  std::uint32_t checksum_ = 0, length_ = 0;  // The format keeps the length modulo 2^32.
};

/// Decodes a zlib stream in memory. False unless it is sound, and just fills `bytes`.
bool inflate_whole(std::span<std::byte> packed, std::span<std::byte> bytes);

/// Decodes a zlib or gzip stream that starts at `offset`, leaving out its first `skip` bytes.
std::function<void(const ByteSink&)> inflater(const Path& path, int64_t offset, int64_t skip = 0);

}  // namespace twinvox
