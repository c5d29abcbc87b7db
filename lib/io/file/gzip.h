#pragma once

#include <memory>

#include "core/error.h"
#include "core/range.h"
#include "io/file/file.h"

// gzip's compression, by ISA-L.

namespace twinvox {

/// A part of a gzip stream. It refers to nothing before it, ends on a byte, and is not marked as the last, so that any
/// other can follow.
struct GzipBlock {
  /// Takes up to this many bytes, and uses its memory again.
  static constexpr std::int64_t most_plain_bytes = 1 << 18;
  void pack(std::span<const std::byte> plain);
  /// Where the compressed bytes go.
  std::span<std::byte> room();
  std::span<const std::byte> bytes() const { return {memory.get(), static_cast<size_t>(size)}; }

  std::unique_ptr<std::byte[]> memory;
  std::int64_t size = 0, plain_size = 0;
  std::uint32_t checksum = 0;
};

/// Writes a gzip file of one member, which is all that web browsers read. Its blocks are compressed side by side.
class GzipWriter {
 public:
  /// The file must be empty, and outlive this.
  explicit GzipWriter(const File& file);

  /// Leaves the file complete, and may be called again.
  void append(std::span<const std::byte> bytes);
  void append(std::span<const GzipBlock> blocks);

 private:
  const File& file_;
  std::vector<GzipBlock> blocks_;  // Fresh memory would take as long to touch as to fill.
  std::int64_t end_of_blocks_;
  std::uint32_t checksum_ = 0, length_ = 0;  // The format keeps the length modulo 2^32.
};

/// Decodes a zlib stream in memory. False unless it is sound, and just fills `bytes`.
bool inflate_whole(std::span<std::byte> packed, std::span<std::byte> bytes);

/// Writes the blocks as they are, as append_parts() does.
std::int64_t append_blocks(const File& file, std::int64_t offset, std::span<const GzipBlock> blocks);

bool starts_gzip_member(const File& file, std::int64_t offset);
/// For a stream that is damaged, or else truncated.
InputError broken_stream(const Path& path, bool is_damaged);

/// Decodes a zlib or gzip stream that starts at `offset`, leaving out its first `skip` bytes.
std::function<void(const ByteSink&)> inflater(const Path& path, int64_t offset, int64_t skip = 0);

}  // namespace twinvox
