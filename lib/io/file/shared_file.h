#pragma once

#include <mutex>

#include "io/file/file.h"

// Writing one file from many threads. On tmpfs write() would make them take turns.

namespace twinvox {

/// A writable mapping of the first bytes of a file on tmpfs. The file may be closed afterwards.
class MappedFile {
 public:
  MappedFile(int descriptor, std::int64_t bytes);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  /// Whether write() can tell that the disk is full. Otherwise the space must be allocated first.
  static bool notices_full_disk();

  /// Backs the file from `begin` on with huge pages, on all threads, as far as the kernel can. Allocating small ones is
  /// several times slower, and does not get faster with more threads.
  void allocate_huge_pages(std::int64_t begin) const;

  /// False if there was no address space for the mapping, or no room for the bytes. The pages do not stay in this
  /// process's resident set.
  bool write(std::int64_t offset, std::span<const std::byte> bytes) const;

 private:
  std::int64_t bytes_, address_bytes_;
  void* addresses_;
  std::byte* data_ = nullptr;
};

/// A file that has its full size already, and that the first write opens.
class SharedFile {
 public:
  /// `files` says how many the process writes together, since it may keep only so many open or mapped.
  SharedFile(Path path, std::int64_t bytes, std::int64_t files)
      : path_(std::move(path)), bytes_(bytes), files_(files) {}

  bool has_its_size() const;
  void write(std::int64_t offset, std::span<const std::byte> bytes) const;

 private:
  File open() const;

  Path path_;
  std::int64_t bytes_, files_;
  mutable std::once_flag opening_;
  mutable std::optional<File> file_;
  mutable std::optional<MappedFile> mapping_;
};

/// Writes the parts one after another from `offset` on, with all threads. Returns their end, past which the file may
/// lose what it held.
std::int64_t append_parts(const File& file, std::int64_t offset, std::span<const std::span<const std::byte>> parts);

}  // namespace twinvox
