#include "io/file/compound_file.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>

#include "core/error.h"
#include "core/text.h"
#include "io/file/module.h"
#include "io/image/formats.h"

namespace twinvox {

CompoundFile::CompoundFile(Path path) : path_(std::move(path)) {
  const File file = File::open_to_read(path_);
  const int64_t size = file.size();
  if (size < 512 || file.read_start(8) != "\xD0\xCF\x11\xE0\xA1\xB1\x1A\xE1")
    throw InputError("{} is truncated, or no compound file as Zeiss writes them; copy it again", path_.string());
  const auto& module = load_module<CompoundModule>("compound");
  void* const start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.descriptor(), 0);
  if (start == MAP_FAILED) throw InputError("cannot map {} into memory: {}", path_.string(), std::strerror(errno));
  const std::shared_ptr<void> mapping(start, [size](void* bytes) { munmap(bytes, size); });
  madvise(start, size, MADV_RANDOM);  // Only the tables are read.
  const auto find_streams = [&] {
    try {
      streams_ = module.find_streams({static_cast<const std::byte*>(start), static_cast<size_t>(size)});
    } catch (const std::exception& error) {
      throw InputError("{} is damaged or truncated (libgsf says: {}); copy or export it again", path_.string(),
                       excerpt(error.what()));
    }
  };
  read_guarded(path_, find_streams, 5 + static_cast<int>(size / (128 * mebibyte)));
}

const CompoundStream* CompoundFile::find(const std::string& name) const {
  const auto found = streams_.find(lower_case(name));
  if (found == streams_.end()) return nullptr;
  if (found->second.size >= 0) return &found->second;
  throw InputError("{} is damaged or truncated: its {} cannot be read. Copy or export it again", path_.string(), name);
}

void CompoundFile::read(const CompoundStream& stream, int64_t offset, std::span<std::byte> bytes) const {
  if (stream.extents.empty()) {
    std::ranges::copy(std::as_bytes(std::span(stream.content)).subspan(offset, bytes.size()), bytes.begin());
    return;
  }
  const File file = File::open_to_read(path_);
  auto next = std::ranges::upper_bound(stream.extents, offset, {}, &CompoundStream::Extent::in_stream);
  for (; !bytes.empty(); ++next) {
    const int64_t count =
        std::min(std::ssize(bytes), (next == stream.extents.end() ? stream.size : next->in_stream) - offset);
    file.read(next[-1].in_file + offset - next[-1].in_stream, bytes.first(count));
    bytes = bytes.subspan(count);
    offset += count;
    if (next == stream.extents.end()) return;
  }
}

}  // namespace twinvox
