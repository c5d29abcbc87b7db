#include "core/page_buffer.h"

#include <sys/mman.h>

#include <algorithm>
#include <new>

namespace twinvox {

PageBuffer::PageBuffer(std::int64_t floats) : bytes_(4 * std::max<std::int64_t>(floats, 1)) {
  void* pages = mmap(nullptr, bytes_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) throw std::bad_alloc();
  madvise(pages, bytes_, MADV_HUGEPAGE);
  data_ = static_cast<float*>(pages);
}

PageBuffer::~PageBuffer() { munmap(data_, bytes_); }

}  // namespace twinvox
