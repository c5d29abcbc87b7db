#pragma once

#include <thread>

#include "io/file/file.h"

namespace twinvox {

/// A file as memory. The system would let its pages fill whatever memory is free, so a thread hands them back whenever
/// the process holds more than it may.
class PagedFile {
 public:
  /// The file's space must be reserved. It may be closed afterwards.
  PagedFile(const File& file, std::int64_t bytes, std::int64_t resident_bytes);
  PagedFile(const PagedFile&) = delete;
  PagedFile& operator=(const PagedFile&) = delete;
  ~PagedFile();

  void* data() const { return data_; }

 private:
  std::int64_t bytes_;
  void* data_;
  std::jthread watcher_;
};

}  // namespace twinvox
