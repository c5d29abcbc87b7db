#include "io/file/shared_file.h"

#include <sys/mman.h>

#include <atomic>
#include <cstring>
#include <utility>

#include "core/parallel.h"
#include "core/range.h"
#include "core/text.h"

namespace twinvox {
namespace {

constexpr int64_t huge_page = 2 * mebibyte;
constexpr int collapse = 25;  // MADV_COLLAPSE, from Linux 6.1.

}  // namespace

MappedFile::MappedFile(int descriptor, int64_t bytes)
    : bytes_(bytes),
      address_bytes_(round_up(bytes, huge_page) + huge_page),
      addresses_(mmap(nullptr, address_bytes_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) {
  if (addresses_ == MAP_FAILED) return;
  const auto start = reinterpret_cast<int64_t>(addresses_);
  std::byte* aligned = static_cast<std::byte*>(addresses_) + (round_up(start, huge_page) - start);
  if (mmap(aligned, address_bytes_ - huge_page, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, descriptor, 0) ==
      aligned) {
    data_ = aligned;
  }
}

MappedFile::~MappedFile() {
  if (addresses_ != MAP_FAILED) munmap(addresses_, address_bytes_);
}

bool MappedFile::notices_full_disk() { return madvise(nullptr, 0, MADV_POPULATE_READ) == 0; }

void MappedFile::allocate_huge_pages(int64_t begin) const {
  const Range pages{begin / huge_page, bytes_ / huge_page};
  if (pages.empty()) return;
  // Each call interrupts every processor, so it takes several pages.
  constexpr int64_t most_pages = 8;
  const int64_t shared_out = std::clamp<int64_t>(pages.size() / thread_count(), 1, most_pages);
  const std::vector<Range> groups = split(pages, pages.size() <= most_pages ? most_pages : shared_out);
  std::atomic<bool> works = data_ != nullptr;
  parallel_for(std::ssize(groups), [&](int64_t index) {
    // The kernel collapses only a range that has a page in it.
    for (int64_t page = groups[index].begin; works && page < groups[index].end; ++page) {
      if (madvise(data_ + page * huge_page, 1, MADV_POPULATE_WRITE) != 0) works = false;
    }
    if (!works) return;
    std::byte* start = data_ + groups[index].begin * huge_page;
    if (madvise(start, groups[index].size() * huge_page, collapse) != 0 && errno != EAGAIN) works = false;
    madvise(start, groups[index].size() * huge_page, MADV_DONTNEED);
  });
}

bool MappedFile::write(int64_t offset, std::span<const std::byte> bytes) const {
  if (data_ == nullptr) return false;
  constexpr int64_t fault_around = 65536;  // A fault maps its neighbours within such a block.
  const int64_t begin = offset / fault_around * fault_around;
  const int64_t length = round_up(offset + std::ssize(bytes), fault_around) - begin;
  if (madvise(data_ + begin, std::min(length, bytes_ - begin), MADV_POPULATE_READ) != 0 && errno != EINVAL)
    return false;
  std::memcpy(data_ + offset, bytes.data(), bytes.size());
  madvise(data_ + begin, length, MADV_DONTNEED);
  return true;
}

bool SharedFile::has_its_size() const {
  std::error_code missing;
  return std::cmp_equal(std::filesystem::file_size(path_, missing), bytes_);
}

File SharedFile::open() const {
  if (!has_its_size()) throw std::runtime_error(path_.string() + " was removed or changed during the run");
  return File::open_to_write(path_);
}

void SharedFile::write(int64_t offset, std::span<const std::byte> bytes) const {
  constexpr int64_t most_open = 64, most_mapped = 8192;  // An eighth or less of Linux's usual limits.
  constexpr size_t worth_mapping = 65536;
  std::call_once(opening_, [&] {
    File file = open();
    if (file.is_in_memory() && (files_ == 1 || (files_ <= most_mapped && bytes_ > huge_page)))
      mapping_.emplace(file.descriptor(), bytes_);
    if (files_ <= most_open) file_.emplace(std::move(file));
  });
  if (mapping_ && bytes.size() >= worth_mapping && mapping_->write(offset, bytes)) return;
  file_ ? file_->write(offset, bytes) : open().write(offset, bytes);
}

int64_t append_parts(const File& file, int64_t offset, std::span<const std::span<const std::byte>> parts) {
  std::vector<int64_t> starts{offset};
  for (const std::span<const std::byte> part : parts) starts.push_back(starts.back() + std::ssize(part));
  const int64_t end = starts.back();
  std::optional<MappedFile> mapping;
  if (file.is_in_memory() && end - offset >= 2 * huge_page) {
    file.resize(end);
    file.allocate(offset, end);
    mapping.emplace(file.descriptor(), end);
  }
  parallel_for(std::ssize(parts), [&](int64_t index) {
    if (!mapping || !mapping->write(starts[index], parts[index])) file.write(starts[index], parts[index]);
  });
  return end;
}

}  // namespace twinvox
