#include "io/file/mapped_file.h"

#include <sys/mman.h>

#include <atomic>
#include <cstring>

#include "core/parallel.h"
#include "core/range.h"

namespace twinvox {
namespace {

constexpr int64_t huge_page = int64_t{2} << 20;
constexpr int collapse = 25;  // MADV_COLLAPSE, from Linux 6.1.

}  // namespace

MappedFile::MappedFile(int descriptor, int64_t bytes)
    : bytes_(round_up(bytes, huge_page)),
      addresses_(mmap(nullptr, bytes_ + huge_page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) {
  if (addresses_ == MAP_FAILED) return;
  const auto start = reinterpret_cast<int64_t>(addresses_);
  std::byte* aligned = static_cast<std::byte*>(addresses_) + (round_up(start, huge_page) - start);
  if (mmap(aligned, bytes_, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, descriptor, 0) == aligned) data_ = aligned;
}

MappedFile::~MappedFile() {
  if (addresses_ != MAP_FAILED) munmap(addresses_, bytes_ + huge_page);
}

void MappedFile::allocate_huge_pages() const {
  std::atomic<bool> works = exists();
  parallel_for(bytes_ / huge_page - 1, [&](int64_t index) {
    if (!works) return;
    std::byte* page = data_ + index * huge_page;
    // The kernel collapses only a range that has a page in it.
    if (madvise(page, 1, MADV_POPULATE_WRITE) != 0 || (madvise(page, huge_page, collapse) != 0 && errno != EAGAIN))
      works = false;
    madvise(page, huge_page, MADV_DONTNEED);
  });
}

void MappedFile::write(int64_t offset, std::span<const std::byte> bytes) const {
  constexpr int64_t fault_around = 65536;  // A fault maps its neighbours within such a block.
  const int64_t begin = offset / fault_around * fault_around;
  const int64_t length = round_up(offset + std::ssize(bytes), fault_around) - begin;
  madvise(data_ + begin, length, MADV_POPULATE_READ);
  std::memcpy(data_ + offset, bytes.data(), bytes.size());
  madvise(data_ + begin, length, MADV_DONTNEED);
}

}  // namespace twinvox
