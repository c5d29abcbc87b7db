// Preloaded, this makes files behave as on NFS or Lustre. TWINVOX_TEST_DISK names how:
//   close=TEXT   Closing a written file whose name holds the text gives EDQUOT, and nothing else tells of it.
//   sync=TEXT    Only syncing such a file does.
//   nolock       flock() gives ENOSYS.

#include <fcntl.h>
#include <sys/file.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <string>

namespace {

std::string_view setting() {
  const char* value = std::getenv("TWINVOX_TEST_DISK");
  return value == nullptr ? "" : value;
}

bool fails(std::string_view call, int descriptor) {
  if (!setting().starts_with(call)) return false;
  std::error_code ignored;
  const std::string name = std::filesystem::read_symlink("/proc/self/fd/" + std::to_string(descriptor), ignored);
  return name.find(setting().substr(call.size())) != std::string::npos;
}

int with_error(int error) {
  errno = error;
  return -1;
}

}  // namespace

extern "C" int close(int descriptor) {
  const bool is_spoiled = fails("close=", descriptor) && (fcntl(descriptor, F_GETFL) & O_ACCMODE) != O_RDONLY;
  const auto result = static_cast<int>(syscall(SYS_close, descriptor));
  return is_spoiled ? with_error(EDQUOT) : result;
}

extern "C" int fdatasync(int descriptor) {
  return fails("sync=", descriptor) ? with_error(EDQUOT) : static_cast<int>(syscall(SYS_fdatasync, descriptor));
}

extern "C" int flock(int descriptor, int operation) noexcept {
  return setting() == "nolock" ? with_error(ENOSYS) : static_cast<int>(syscall(SYS_flock, descriptor, operation));
}
