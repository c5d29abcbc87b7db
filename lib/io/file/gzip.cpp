#include "io/file/gzip.h"

#include <isa-l/igzip_lib.h>
#include <zlib.h>

#include <cstring>
#include <memory>
#include <utility>
#include <vector>

#include "core/parallel.h"
#include "core/range.h"
#include "core/text.h"
#include "io/file/checksum.h"

namespace twinvox {
namespace {

constexpr std::array<uint8_t, 10> gzip_header{0x1F, 0x8B, Z_DEFLATED, 0, 0, 0, 0, 0, 0, 0xFF};

struct PackedBlock {
  std::unique_ptr<std::byte[]> bytes;
  int64_t size = 0, offset = 0;
  uint32_t checksum = 0;
};

/// It refers to nothing before it, ends on a byte, and is not marked as the last, so that another can follow.
PackedBlock packed(std::span<const std::byte> plain) {
  thread_local const auto stream = std::make_unique<isal_zstream>();
  thread_local std::vector<uint8_t> tables(ISAL_DEF_LVL1_DEFAULT);
  const size_t room = plain.size() + plain.size() / 64 + 1024;
  PackedBlock block{.bytes = std::make_unique_for_overwrite<std::byte[]>(room), .checksum = checksum_of(plain)};
  isal_deflate_stateless_init(stream.get());
  stream->level = 1;
  stream->level_buf = tables.data();
  stream->level_buf_size = tables.size();
  stream->flush = FULL_FLUSH;
  stream->next_in = reinterpret_cast<uint8_t*>(const_cast<std::byte*>(plain.data()));
  stream->avail_in = plain.size();
  stream->next_out = reinterpret_cast<uint8_t*>(block.bytes.get());
  stream->avail_out = room;
  if (isal_deflate_stateless(stream.get()) != COMP_OK) throw std::runtime_error("cannot compress an output");
  block.size = stream->total_out;
  return block;
}

}  // namespace

GzipWriter::GzipWriter(const File& file) : file_(file), end_of_blocks_(gzip_header.size()) {
  file.write(0, std::as_bytes(std::span(gzip_header)));
}

void GzipWriter::append(std::span<const std::byte> bytes) {
  const std::vector<Range> parts = split({0, std::ssize(bytes)}, mebibyte / 2);
  std::vector<PackedBlock> blocks(parts.size());
  parallel_for(std::ssize(parts),
               [&](int64_t index) { blocks[index] = packed(bytes.subspan(parts[index].begin, parts[index].size())); });
  for (size_t index = 0; index < parts.size(); ++index) {
    blocks[index].offset = std::exchange(end_of_blocks_, end_of_blocks_ + blocks[index].size);
    checksum_ = crc32_combine(checksum_, blocks[index].checksum, parts[index].size());
  }
  length_ += bytes.size();
  parallel_for(std::ssize(blocks), [&](int64_t index) {
    file_.write(blocks[index].offset, {blocks[index].bytes.get(), static_cast<size_t>(blocks[index].size)});
  });
  // An empty last block, and the trailer. The next blocks overwrite both.
  std::array<uint8_t, 10> ending{3, 0};
  std::memcpy(&ending[2], &checksum_, sizeof(checksum_));
  std::memcpy(&ending[6], &length_, sizeof(length_));
  file_.write(end_of_blocks_, std::as_bytes(std::span(ending)));
}

}  // namespace twinvox
