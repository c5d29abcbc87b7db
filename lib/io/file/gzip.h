#pragma once

#include "io/file/file.h"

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

}  // namespace twinvox
