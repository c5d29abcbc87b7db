#include "io/sealed_file.h"

#include <libdeflate.h>

namespace twinvox {

void SealedWriter::save(const Path& path) {
  (*this)(libdeflate_crc32(0, bytes_.data(), bytes_.size()));
  write_atomically(path, bytes_);
}

SealedReader::SealedReader(const Path& path, std::string_view signature) {
  if (!std::filesystem::is_regular_file(path)) return;
  const File file = File::open_to_read(path);
  bytes_ = file.read_start(file.size());
  uint32_t checksum = 0;
  if (!bytes_.starts_with(signature) || bytes_.size() < signature.size() + sizeof(checksum)) return;
  const size_t checked = bytes_.size() - sizeof(checksum);
  std::memcpy(&checksum, &bytes_[checked], sizeof(checksum));
  if (checksum == libdeflate_crc32(0, bytes_.data(), checked)) next_ = signature.size();
}

}  // namespace twinvox
