#include "io/file/gzip.h"

#include <isa-l/igzip_lib.h>
#include <zlib.h>

#include <cstring>
#include <memory>
#include <utility>
#include <vector>

#include "core/error.h"
#include "core/parallel.h"
#include "core/text.h"
#include "io/file/checksum.h"
#include "io/file/shared_file.h"

namespace twinvox {
namespace {

constexpr std::array<uint8_t, 10> gzip_header{0x1F, 0x8B, Z_DEFLATED, 0, 0, 0, 0, 0, 0, 0xFF};

}  // namespace

bool starts_gzip_member(const File& file, int64_t offset) {
  std::array<unsigned char, 2> magic{};
  if (offset + 2 <= file.size()) file.read(offset, std::as_writable_bytes(std::span(magic)));
  return magic == std::array<unsigned char, 2>{0x1F, 0x8B};
}

InputError broken_stream(const Path& path, bool is_damaged) {
  return InputError("{} is {}; copy or export it again", path.string(),
                    is_damaged ? "damaged: its compressed data do not decode" : "truncated");
}

std::span<std::byte> GzipBlock::room() {
  constexpr size_t most = most_plain_bytes + most_plain_bytes / 64;
  if (!memory) memory = std::make_unique_for_overwrite<std::byte[]>(most);
  return {memory.get(), most};
}

void GzipBlock::pack(std::span<const std::byte> plain) {
  thread_local const auto stream = std::make_unique<isal_zstream>();
  thread_local std::vector<uint8_t> tables(ISAL_DEF_LVL1_DEFAULT);
  isal_deflate_stateless_init(stream.get());
  stream->level = 1;
  stream->level_buf = tables.data();
  stream->level_buf_size = tables.size();
  stream->flush = FULL_FLUSH;
  stream->next_in = reinterpret_cast<uint8_t*>(const_cast<std::byte*>(plain.data()));
  stream->avail_in = plain.size();
  stream->next_out = reinterpret_cast<uint8_t*>(room().data());
  stream->avail_out = room().size();
  if (isal_deflate_stateless(stream.get()) != COMP_OK) throw std::runtime_error("cannot compress an output");
  size = stream->total_out;
  plain_size = std::ssize(plain);
  checksum = checksum_of(plain);
}

int64_t append_blocks(const File& file, int64_t offset, std::span<const GzipBlock> blocks) {
  std::vector<std::span<const std::byte>> parts(blocks.size());
  std::ranges::transform(blocks, parts.begin(), &GzipBlock::bytes);
  return append_parts(file, offset, parts);
}

GzipWriter::GzipWriter(const File& file) : file_(file), end_of_blocks_(gzip_header.size()) {
  file.write(0, std::as_bytes(std::span(gzip_header)));
}

void GzipWriter::append(std::span<const std::byte> bytes) {
  const std::vector<Range> parts = split({0, std::ssize(bytes)}, GzipBlock::most_plain_bytes);
  if (blocks_.size() < parts.size()) blocks_.resize(parts.size());
  const std::span<GzipBlock> blocks = std::span(blocks_).first(parts.size());
  parallel_for(std::ssize(parts),
               [&](int64_t index) { blocks[index].pack(bytes.subspan(parts[index].begin, parts[index].size())); });
  append(std::span<const GzipBlock>(blocks));
}

void GzipWriter::append(std::span<const GzipBlock> blocks) {
  for (const GzipBlock& block : blocks) {
    checksum_ = crc32_combine(checksum_, block.checksum, block.plain_size);
    length_ += block.plain_size;
  }
  end_of_blocks_ = append_blocks(file_, end_of_blocks_, blocks);
  // An empty last block, and the trailer. The next blocks overwrite both.
  std::array<uint8_t, 10> ending{3, 0};
  std::memcpy(&ending[2], &checksum_, sizeof(checksum_));
  std::memcpy(&ending[6], &length_, sizeof(length_));
  file_.write(end_of_blocks_, std::as_bytes(std::span(ending)));
}

bool inflate_whole(std::span<std::byte> packed, std::span<std::byte> bytes) {
  const auto state = std::make_unique_for_overwrite<inflate_state>();
  isal_inflate_init(state.get());
  state->crc_flag = ISAL_ZLIB;
  state->next_in = reinterpret_cast<std::uint8_t*>(packed.data());
  state->avail_in = packed.size();
  state->next_out = reinterpret_cast<std::uint8_t*>(bytes.data());
  state->avail_out = bytes.size();
  return isal_inflate_stateless(state.get()) == ISAL_DECOMP_OK && state->total_out == bytes.size();
}

std::function<void(const ByteSink&)> inflater(const Path& path, int64_t offset, int64_t skip) {
  return [=](const ByteSink& sink) {
    // ISA-L must see a member's header in one piece.
    constexpr int64_t longest_header = 128 << 10;
    const File file = File::open_to_read(path);
    const auto state = std::make_unique<inflate_state>();
    isal_inflate_init(state.get());
    state->crc_flag = starts_gzip_member(file, offset) ? ISAL_GZIP : ISAL_ZLIB;
    std::vector<std::byte> packed(mebibyte), unpacked(mebibyte);
    int64_t next = offset, to_skip = skip;
    for (const int64_t size = file.size();;) {
      if (state->avail_in < longest_header && next < size) {
        next -= state->avail_in;
        state->avail_in = std::min(mebibyte, size - next);
        state->next_in = reinterpret_cast<std::uint8_t*>(packed.data());
        file.read(next, std::span(packed).first(state->avail_in));
        next += state->avail_in;
      }
      state->next_out = reinterpret_cast<std::uint8_t*>(unpacked.data());
      state->avail_out = mebibyte;
      const std::uint32_t offered = state->avail_in;
      const bool is_damaged = isal_inflate(state.get()) != ISAL_DECOMP_OK;
      const bool has_ended = state->block_state == ISAL_BLOCK_FINISH;
      const int64_t produced = mebibyte - state->avail_out, skipped = std::min(to_skip, produced);
      if (is_damaged || (!has_ended && produced == 0 && state->avail_in == offered)) {
        throw broken_stream(path, is_damaged);
      }
      to_skip -= skipped;
      sink(std::span(unpacked).subspan(skipped, produced - skipped));
      if (!has_ended) continue;
      // Parallel compressors write gzip files of many members.
      if (state->crc_flag == ISAL_ZLIB || !starts_gzip_member(file, next - state->avail_in)) return;
      isal_inflate_reset(state.get());
      state->crc_flag = ISAL_GZIP;
    }
  };
}

}  // namespace twinvox
