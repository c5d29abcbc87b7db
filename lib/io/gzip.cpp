#include "io/gzip.h"

#include <libdeflate.h>

#include <memory>
#include <numeric>

#include "core/parallel.h"
#include "core/range.h"
#include "core/text.h"

namespace twinvox {

int64_t write_gzip_members(const File& file, int64_t offset, std::span<const std::byte> bytes) {
  const std::vector<Range> blocks = split({0, std::ssize(bytes)}, mebibyte / 2);
  std::vector<std::unique_ptr<std::byte[]>> members(blocks.size());
  std::vector<int64_t> starts(blocks.size() + 1, offset);
  parallel_for(std::ssize(blocks), [&](int64_t index) {
    thread_local const std::unique_ptr<libdeflate_compressor, void (*)(libdeflate_compressor*)> compressor(
        libdeflate_alloc_compressor(1), libdeflate_free_compressor);
    if (!compressor) throw std::bad_alloc();
    const std::span<const std::byte> plain = bytes.subspan(blocks[index].begin, blocks[index].size());
    const size_t room = libdeflate_gzip_compress_bound(compressor.get(), plain.size());
    members[index] = std::make_unique_for_overwrite<std::byte[]>(room);
    starts[index + 1] =
        libdeflate_gzip_compress(compressor.get(), plain.data(), plain.size(), members[index].get(), room);
  });
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  parallel_for(std::ssize(blocks), [&](int64_t index) {
    file.write(starts[index], {members[index].get(), static_cast<size_t>(starts[index + 1] - starts[index])});
  });
  return starts.back();
}

}  // namespace twinvox
