#include "io/file/file.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <mutex>
#include <random>
#include <system_error>
#include <utility>

#include "core/error.h"
#include "core/text.h"
#include "io/file/shared_file.h"

namespace twinvox {
namespace {

namespace fs = std::filesystem;

std::string reason(int error) { return std::generic_category().message(error); }

[[noreturn]] void fail_to_write(const Path& path, int error) {
  throw std::runtime_error(
      fmt::format("cannot write {}: {}. Free some space, or write to another folder", path.string(), reason(error)));
}

/// A file that replaces another keeps its permissions.
void inherit_permissions(const Path& file, const Path& replaced) {
  std::error_code ignored;
  if (fs::exists(replaced)) fs::permissions(file, fs::status(replaced).permissions(), ignored);
}

/// A new, empty file beside `target` that is removed on leaving the scope.
struct Sibling {
  explicit Sibling(const Path& target) : path(unique_name_beside(target)) {
    const int descriptor = open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (descriptor < 0) fail_to_write(target, errno);
    close(descriptor);
  }
  Sibling(const Sibling&) = delete;
  Sibling& operator=(const Sibling&) = delete;
  ~Sibling() { unlink(path.c_str()); }
  Path path;
};

/// The first error that closing a written file gave. A destructor cannot throw it, and it is reported only once.
std::mutex late_error_mutex;
std::optional<std::pair<Path, int>> late_error;

}  // namespace

File::File(Path path, int descriptor) : path_(std::move(path)), descriptor_(descriptor) {}

File::File(File&& other) noexcept
    : path_(std::move(other.path_)),
      descriptor_(std::exchange(other.descriptor_, -1)),
      in_memory_(other.in_memory_),
      is_written_(other.is_written_) {}

File::~File() {
  if (descriptor_ < 0 || close(descriptor_) == 0 || !is_written_) return;
  const int error = errno;
  const std::scoped_lock lock(late_error_mutex);
  if (!late_error) late_error.emplace(path_, error);
}

File File::open_to_read(const Path& path) {
  File file(path, open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status{};
  if (file.descriptor_ < 0 || fstat(file.descriptor_, &status) != 0) {
    throw InputError("cannot read {}: {}. Check the path and its permissions", path.string(), reason(errno));
  }
  if (!S_ISREG(status.st_mode)) {
    throw InputError("{} is a folder, pipe or device; name an ordinary file", path.string());
  }
  return file;
}

File File::open_to_write(const Path& path) {
  File file(path, open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
  struct statfs system{};
  if (file.descriptor_ < 0 || fstatfs(file.descriptor_, &system) != 0) fail_to_write(path, errno);
  file.is_written_ = true;
  file.in_memory_ = system.f_type == TMPFS_MAGIC;
  return file;
}

int64_t File::size() const { return lseek(descriptor_, 0, SEEK_END); }

void File::read(int64_t offset, std::span<std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = pread(descriptor_, bytes.data(), bytes.size(), offset);
    if (count < 0) throw InputError("cannot read {}: {}. Check the disk", path_.string(), reason(errno));
    if (count == 0) throw InputError("{} is truncated at byte {}; copy it again", path_.string(), size());
    bytes = bytes.subspan(count);
    offset += count;
  }
}

std::string File::read_start(int64_t most) const {
  std::string start(std::min(most, size()), '\0');
  read(0, std::as_writable_bytes(std::span(start)));
  return start;
}

void File::write(int64_t offset, std::span<const std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = pwrite(descriptor_, bytes.data(), bytes.size(), offset);
    if (count < 0) fail_to_write(path_, errno);
    bytes = bytes.subspan(count);
    offset += count;
  }
}

void File::resize(int64_t bytes) const {
  struct statfs system{};
  struct stat status{};
  if (fstatfs(descriptor_, &system) != 0 || fstat(descriptor_, &status) != 0) fail_to_write(path_, errno);
  const auto available = static_cast<int64_t>(system.f_bavail * system.f_frsize) + status.st_blocks * 512;
  if (system.f_blocks > 0 && bytes > available) {
    throw std::runtime_error(
        fmt::format("no space for {}: it needs {} and the disk has {} free. Free some space, or write to another disk",
                    path_.string(), format_bytes(bytes), format_bytes(available)));
  }
  if (ftruncate(descriptor_, bytes) != 0) fail_to_write(path_, errno);
}

void File::allocate(int64_t begin, int64_t end) const {
  if (begin >= end) return;
  if (in_memory_) MappedFile(descriptor_, end).allocate_huge_pages(begin);
  if (fallocate(descriptor_, 0, begin, end - begin) != 0 && errno != EOPNOTSUPP) fail_to_write(path_, errno);
}

void throw_late_write_error() {
  const std::scoped_lock lock(late_error_mutex);
  if (const auto failure = std::exchange(late_error, std::nullopt)) fail_to_write(failure->first, failure->second);
}

void sync_descriptor(int descriptor, const Path& path) {
  if (fdatasync(descriptor) != 0 && errno != EINVAL) fail_to_write(path, errno);
}

void sync_if_present(const Path& path) {
  throw_late_write_error();
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return;
  const int error = fdatasync(descriptor) == 0 ? 0 : errno;
  close(descriptor);
  if (error != 0 && error != EINVAL) fail_to_write(path, error);
}

std::optional<int64_t> free_bytes(const Path& folder) {
  std::error_code error;
  const fs::space_info space = fs::space(folder, error);
  return error || space.capacity == 0 ? std::nullopt : std::optional(static_cast<int64_t>(space.available));
}

// A process number would not do: another node or container may have the same.
Path unique_name_beside(const Path& path) {
  std::random_device random;
  return path.parent_path() / fmt::format(".twinvox-{:08x}{:08x}.part", random(), random());
}

std::string read_text(const Path& path, int64_t most_bytes) {
  const File file = File::open_to_read(path);
  if (file.size() > most_bytes) {
    throw InputError("{} holds {}, past the limit of {} for such a file. Check that it is the right file",
                     path.string(), format_bytes(file.size()), format_bytes(most_bytes));
  }
  std::string text = file.read_start(most_bytes);
  if (text.find('\0') != std::string::npos) {
    throw InputError("{} is binary or UTF-16; save it as plain UTF-8 text", path.string());
  }
  return text.starts_with("\xEF\xBB\xBF") ? text.substr(3) : text;
}

Path resolved(const Path& path) {
  // weakly_canonical stops at a link whose target does not exist yet.
  const bool dangling = fs::is_symlink(path) && !fs::exists(path);
  return dangling ? resolved(path.parent_path() / fs::read_symlink(path)) : fs::weakly_canonical(fs::absolute(path));
}

void write_atomically(const Path& path, std::string_view content) {
  write_atomically(path, [&](const File& file) { file.write(0, std::as_bytes(std::span(content))); });
}

void write_atomically(const Path& path, const std::function<void(const File&)>& write) {
  const Sibling partial(resolved(path));
  {
    const File file = File::open_to_write(partial.path);
    write(file);
    sync_descriptor(file.descriptor(), path);
  }
  throw_late_write_error();
  inherit_permissions(partial.path, path);
  fs::rename(partial.path, resolved(path));
}

void move_into_place(const Path& from, const Path& to) {
  const Path target = resolved(to);
  sync_if_present(from);
  inherit_permissions(from, target);
  std::error_code error;
  fs::rename(from, target, error);
  if (!error) return;
  const Sibling copy(target);
  fs::copy_file(from, copy.path, fs::copy_options::overwrite_existing);
  sync_if_present(copy.path);
  fs::rename(copy.path, target);
}

void check_writable(const Path& path) {
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (!fs::status_known(status))
    throw InputError("cannot write {}: {}. Check the path", path.string(), error.message());
  if (!path.has_filename() || (fs::exists(status) && !fs::is_regular_file(status))) {
    throw InputError("cannot write '{}': it is a folder, pipe or device. Name an ordinary file", path.string());
  }
  const Path folder = resolved(path).parent_path();
  if (!fs::is_directory(folder)) {
    throw InputError("cannot write {}: there is no folder {}. Create it first", path.string(), folder.string());
  }
  if (access(folder.c_str(), W_OK | X_OK) != 0 || (fs::exists(status) && access(path.c_str(), W_OK) != 0)) {
    throw InputError("cannot write {}: {}. Choose a place that you may write to", path.string(), reason(errno));
  }
}

}  // namespace twinvox
