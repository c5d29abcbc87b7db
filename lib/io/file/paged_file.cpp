#include "io/file/paged_file.h"

#include <sys/mman.h>

#include <chrono>
#include <new>

#include "operation/host.h"

namespace twinvox {

PagedFile::PagedFile(const File& file, std::int64_t bytes, std::int64_t resident_bytes)
    : bytes_(bytes), data_(mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file.descriptor(), 0)) {
  if (data_ == MAP_FAILED) throw std::bad_alloc();
  watcher_ = std::jthread([this, most = resident_file_bytes() + resident_bytes / 2](const std::stop_token& stop) {
    // The other half is for what the threads touch between two looks.
    constexpr std::chrono::milliseconds pause(1);
    for (; !stop.stop_requested(); std::this_thread::sleep_for(pause)) {
      if (resident_file_bytes() > most) madvise(data_, bytes_, MADV_DONTNEED);  // The file keeps what was written.
    }
  });
}

PagedFile::~PagedFile() {
  watcher_ = {};
  munmap(data_, bytes_);
}

}  // namespace twinvox
