#include <zlib.h>

#include <memory>

#include "core/error.h"
#include "core/text.h"
#include "io/formats.h"

namespace twinvox {

std::function<void(const ByteSink&)> inflater(const Path& path, int64_t offset, int64_t skip) {
  return [=](const ByteSink& sink) {
    constexpr int either_header = MAX_WBITS + 32;
    const File file = File::open_to_read(path);
    z_stream stream{};
    if (inflateInit2(&stream, either_header) != Z_OK) throw std::bad_alloc();
    const std::unique_ptr<z_stream, int (*)(z_stream*)> closer(&stream, inflateEnd);
    std::vector<std::byte> packed(mebibyte), unpacked(mebibyte);
    int64_t next = offset, to_skip = skip;
    for (const int64_t size = file.size();;) {
      if (stream.avail_in == 0 && next < size) {
        stream.avail_in = std::min(mebibyte, size - next);
        stream.next_in = reinterpret_cast<Bytef*>(packed.data());
        file.read(next, std::span(packed).first(stream.avail_in));
        next += stream.avail_in;
      }
      stream.next_out = reinterpret_cast<Bytef*>(unpacked.data());
      stream.avail_out = mebibyte;
      const int status = inflate(&stream, Z_NO_FLUSH);
      if (status != Z_OK && status != Z_STREAM_END) {
        throw InputError("{} is {}; copy or export it again", path.string(),
                         status == Z_BUF_ERROR ? "truncated" : "damaged: its compressed data do not decode");
      }
      const int64_t produced = mebibyte - stream.avail_out, skipped = std::min(to_skip, produced);
      to_skip -= skipped;
      sink(std::span(unpacked).subspan(skipped, produced - skipped));
      if (status != Z_STREAM_END) continue;
      // Parallel compressors write gzip files of many members.
      const int64_t end = next - stream.avail_in;
      std::array<unsigned char, 2> magic{};
      if (end + 2 <= size) file.read(end, std::as_writable_bytes(std::span(magic)));
      if (magic != std::array<unsigned char, 2>{0x1F, 0x8B}) return;
      inflateReset(&stream);
    }
  };
}

}  // namespace twinvox
