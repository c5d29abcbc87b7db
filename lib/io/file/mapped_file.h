#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace twinvox {

/// A writable mapping of a whole file on tmpfs, where write() would make threads take turns.
class MappedFile {
 public:
  MappedFile(int descriptor, std::int64_t bytes);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  /// False if there was no address space for it.
  bool exists() const { return data_ != nullptr; }

  /// Backs the file with huge pages, on all threads, as far as the kernel can. Allocating small ones is several
  /// times slower, and does not get faster with more threads.
  void allocate_huge_pages() const;

  /// The space must be allocated already. The pages do not stay in this process's resident set.
  void write(std::int64_t offset, std::span<const std::byte> bytes) const;

 private:
  std::int64_t bytes_;
  void* addresses_;
  std::byte* data_ = nullptr;
};

}  // namespace twinvox
