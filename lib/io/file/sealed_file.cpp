#include "io/file/sealed_file.h"

#include "io/file/checksum.h"

namespace twinvox {

void SealedWriter::save(const Path& path) {
  (*this)(checksum_of(std::as_bytes(std::span(bytes_))));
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
  if (checksum == checksum_of(std::as_bytes(std::span(bytes_).first(checked)))) next_ = signature.size();
}

}  // namespace twinvox
