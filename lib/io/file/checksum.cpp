#include "io/file/checksum.h"

#ifdef TWINVOX_WITHOUT_ISAL
#include <zlib.h>
#else
#include <isa-l/crc.h>
#endif

#include <vector>

#include "core/parallel.h"

namespace twinvox {

uint32_t checksum_of(std::span<const std::byte> bytes, uint32_t so_far) {
#ifdef TWINVOX_WITHOUT_ISAL
  return crc32_z(so_far, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
#else
  return crc32_gzip_refl(so_far, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
#endif
}

uint32_t checksum_of(const Path& file, std::span<const Range> stretches, uint32_t so_far) {
  constexpr int64_t part_bytes = 1 << 18;  // Checkpoints store the result, which depends on this.
  const File source = File::open_to_read(file);
  std::vector<Range> parts;
  for (const Range stretch : stretches) std::ranges::copy(split(stretch, part_bytes), back_inserter(parts));
  std::vector<uint32_t> checksums(parts.size());
  parallel_for(std::ssize(parts), [&](int64_t index) {
    thread_local std::vector<std::byte> buffer(part_bytes);
    const std::span bytes = std::span(buffer).first(parts[index].size());
    source.read(parts[index].begin, bytes);
    checksums[index] = checksum_of(bytes);
  });
  return checksum_of(std::as_bytes(std::span(checksums)), so_far);
}

uint32_t checksum_of(const Path& file, uint32_t so_far) {
  return checksum_of(file, std::array{Range{0, File::open_to_read(file).size()}}, so_far);
}

}  // namespace twinvox
