#include <isa-l/igzip_lib.h>

#include <memory>

#include "core/error.h"
#include "core/text.h"
#include "io/image/formats.h"

namespace twinvox {
namespace {

bool starts_gzip_member(const File& file, int64_t offset) {
  std::array<unsigned char, 2> magic{};
  if (offset + 2 <= file.size()) file.read(offset, std::as_writable_bytes(std::span(magic)));
  return magic == std::array<unsigned char, 2>{0x1F, 0x8B};
}

}  // namespace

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
        throw InputError("{} is {}; copy or export it again", path.string(),
                         is_damaged ? "damaged: its compressed data do not decode" : "truncated");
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
