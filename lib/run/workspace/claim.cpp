#include "run/workspace/claim.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <condition_variable>
#include <fstream>
#include <random>

#include "core/error.h"
#include "core/text.h"
#include "run/failure.h"

namespace twinvox {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

constexpr std::string_view claim_prefix = ".claim.";

std::string first_line_of(const Path& file) {
  std::string line;
  std::getline(std::ifstream(file), line);
  return line;
}

/// Processes that share this see each other under the same numbers.
const std::string& this_machine() {
  static const std::string name = [] {
    struct stat numbering{};
    const std::string boot = first_line_of("/proc/sys/kernel/random/boot_id");
    if (boot.empty() || stat("/proc/self/ns/pid", &numbering) != 0) return std::to_string(std::random_device()());
    return fmt::format("{}-{}-{}", boot, numbering.st_ino, getuid());
  }();
  return name;
}

/// Its number and the time at which it started, since numbers are reused. Empty if it has ended.
std::string identity_of(std::string_view process) {
  const std::string status = first_line_of(fmt::format("/proc/{}/stat", process));
  // The fields after the program's name, which may hold blanks.
  const std::vector<std::string_view> fields = words(std::string_view(status).substr(status.rfind(')') + 1));
  constexpr size_t state = 0, start_time = 19;
  if (fields.size() <= start_time || fields[state] == "Z" || fields[state] == "X") return "";
  return fmt::format("{}.{}", status.substr(0, status.find(' ')), fields[start_time]);
}

/// Opening the file makes NFS ask the server.
std::optional<std::chrono::nanoseconds> touched_at(const Path& file) {
  const int descriptor = open(file.c_str(), O_RDONLY | O_CLOEXEC);
  struct stat status{};
  const bool exists = descriptor >= 0 ? fstat(descriptor, &status) == 0 : stat(file.c_str(), &status) == 0;
  if (descriptor >= 0) close(descriptor);
  if (!exists) return std::nullopt;
  return std::chrono::seconds(status.st_mtim.tv_sec) + std::chrono::nanoseconds(status.st_mtim.tv_nsec);
}

bool is_alive(const Path& claim, const Path& own, std::chrono::milliseconds patience) {
  const std::string name = claim.filename(), local = fmt::format("{}{}.", claim_prefix, this_machine());
  if (name.starts_with(local)) {
    const std::string process = name.substr(local.size());
    return identity_of(process.substr(0, process.find('.'))) == process;
  }
  const auto first = touched_at(claim);
  // No two clocks of a cluster are this far apart.
  if (!first || touched_at(own).value_or(0s) - *first > 10min) return false;
  for (auto waited = 0ms; waited < patience; waited += 100ms) {
    std::this_thread::sleep_for(100ms);
    if (const auto now = touched_at(claim); now != first) return now.has_value();
  }
  return false;
}

}  // namespace

Claim::Claim(const Path& folder, const std::string& refusal, std::chrono::milliseconds patience)
    : lock_(File::open_to_write(folder / "lock")),
      file_(folder / fmt::format("{}{}.{}", claim_prefix, this_machine(), identity_of("self"))) {
  if (flock(lock_.descriptor(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) throw InputError("{}", refusal);
  // Each leaves its claim before it looks for others, so of two that start together at least one sees the other.
  File::open_to_write(file_);
  try {
    heartbeat_ = std::jthread([this](const std::stop_token& stop) {
      std::mutex mutex;
      std::unique_lock lock(mutex);
      while (!std::condition_variable_any().wait_for(lock, stop, 1s, [&] { return stop.stop_requested(); })) confirm();
    });
    const fs::directory_iterator listing(folder);
    for (const Path& other : std::vector<Path>(begin(listing), end(listing))) {
      if (!other.filename().string().starts_with(claim_prefix) || other == file_) continue;
      if (is_alive(other, file_, patience)) throw InputError("{}", refusal);
      fs::remove(other);
    }
  } catch (const std::exception&) {
    withdraw();
    throw;
  }
}

Claim::~Claim() { withdraw(); }

void Claim::withdraw() {
  heartbeat_ = {};
  unlink(file_.c_str());
}

bool Claim::owns(const Path& file) {
  return file.filename() == "lock" || file.filename().string().starts_with(claim_prefix);
}

void Claim::confirm() const {
  if (utimensat(AT_FDCWD, file_.c_str(), nullptr, 0) == 0 || (errno != ENOENT && errno != ESTALE)) return;
  // Unwinding would clean up, and the files are no longer this run's.
  fmt::print(stderr, "twinvox: error: {} was removed, or another run has taken it over; run the command again\n",
             file_.parent_path().string());
  _exit(static_cast<int>(ExitCode::failed));
}

ClaimedFolder::ClaimedFolder(const Path& folder)
    : workspace_(folder), on_interrupt_(OnInterrupt::Phase::remove_files, [this] { release(); }) {
  const auto held = hold_interrupts();
  std::error_code error;
  fs::create_directory(folder, error);
  if (error) throw InputError("cannot create {}: {}. Write to another folder", folder.string(), error.message());
  const bool is_new = fs::is_empty(folder);
  if (!is_new && !fs::exists(folder / "lock")) {
    throw InputError("{} is in the way, and twinvox did not make it; move it, or rename the output", folder.string());
  }
  claim_.emplace(folder,
                 fmt::format("another twinvox is writing the same output in {}; wait for it, or choose another name",
                             folder.string()));
  kept_ = !is_new;
  fs::create_directory(workspace_.staged("").parent_path());
  fs::create_directory(workspace_.scratch("").parent_path());
}

ClaimedFolder::~ClaimedFolder() {
  const auto held = hold_interrupts();
  release();
}

void ClaimedFolder::empty() const {
  const auto held = hold_interrupts();
  const fs::directory_iterator listing(workspace_.folder());
  for (const fs::directory_entry& entry : std::vector(begin(listing), end(listing))) {
    if (Claim::owns(entry)) continue;
    const bool is_folder = entry.is_directory();
    fs::remove_all(entry);
    if (is_folder) fs::create_directory(entry);
  }
}

void ClaimedFolder::release() {
  if (!claim_) return;
  if (kept_) return claim_.reset();
  const Path& folder = workspace_.folder();
  std::error_code error;
  const auto contents = [&] {
    const fs::directory_iterator listing(folder, error);
    return std::vector<Path>(begin(listing), end(listing));
  };
  // After an interrupt, other threads may still be creating files.
  for (int attempt = 0; attempt < 10 && !std::ranges::all_of(contents(), Claim::owns); ++attempt) {
    for (const Path& entry : contents()) {
      if (!Claim::owns(entry)) fs::remove_all(entry, error);
    }
  }
  claim_.reset();
  // The lock stays with whatever is left, such as a file that NFS keeps while it is open: that is how the next run
  // knows the folder for its own.
  if (contents().size() == 1) fs::remove(folder / "lock", error);
  fs::remove(folder, error);
}

}  // namespace twinvox
