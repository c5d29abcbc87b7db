#include "operation/host.h"

#include <pthread.h>
#include <sched.h>
#include <sys/resource.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <fstream>
#include <mutex>
#include <optional>
#include <vector>

#include "core/parallel.h"
#include "core/text.h"

namespace twinvox {
namespace {

using Path = std::filesystem::path;

/// The rest of the first line that starts with `key`.
std::string line_after(const Path& path, std::string_view key) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with(key)) return line.substr(key.size());
  }
  return "";
}

std::optional<double> number_after(const Path& path, std::string_view key = "", size_t position = 0) {
  const std::string line = line_after(path, key);
  const std::vector<std::string_view> parts = words(line);
  return position < parts.size() ? parse_number(parts[position]) : std::nullopt;
}

/// The folders of this process's cgroup and its ancestors, in version 2 and for one controller of version 1.
std::vector<Path> cgroup_folders(const Path& root, std::string_view controller) {
  std::vector<Path> folders;
  std::ifstream file(root / "proc/self/cgroup");
  for (std::string line; std::getline(file, line);) {
    const size_t first = line.find(':'), second = line.find(':', first + 1);
    const std::vector<std::string_view> controllers =
        words(std::string_view(line).substr(first + 1, second - first - 1), ",");
    if (!controllers.empty() && std::ranges::count(controllers, controller) == 0) continue;
    folders.push_back(root / "sys/fs/cgroup" / (controllers.empty() ? "" : controller));
    for (const Path& part : Path(line.substr(second + 1)).relative_path()) folders.push_back(folders.back() / part);
  }
  return folders;
}

/// Cached files count as used, but the kernel gives them back before it kills anything.
std::optional<double> headroom(const Path& folder, const char* limit_file, const char* usage_file,
                               const std::string& prefix) {
  const std::optional<double> limit = number_after(folder / limit_file);
  if (!limit) return std::nullopt;
  const auto cached = [&](const char* kind) { return number_after(folder / "memory.stat", prefix + kind).value_or(0); };
  return *limit - number_after(folder / usage_file).value_or(0) + cached("active_file ") + cached("inactive_file ");
}

std::int64_t status_bytes(const char* key) {
  return static_cast<std::int64_t>(1024 * number_after("/proc/self/status", key).value_or(0));
}

/// What `ulimit -v` or `ulimit -d` leaves.
double left_of(int resource, const char* used_key) {
  rlimit limit{RLIM_INFINITY, RLIM_INFINITY};
  getrlimit(resource, &limit);
  return static_cast<double>(limit.rlim_cur) - static_cast<double>(status_bytes(used_key));
}

/// Many sites do not back a job's memory with a cgroup, but still end a job that takes more. Zero means all of it.
double left_of_slurm_job() {
  const auto value_of = [](const char* name) {
    const char* text = std::getenv(name);
    return parse_number(text == nullptr ? "" : text).value_or(0);
  };
  const double per_node = value_of("SLURM_MEM_PER_NODE");
  const double mebibytes = per_node > 0 ? per_node : value_of("SLURM_MEM_PER_CPU") * value_of("SLURM_CPUS_ON_NODE");
  return mebibytes > 0 ? mebibytes * mebibyte - static_cast<double>(resident_bytes()) : INFINITY;
}

/// How many more threads start, up to `wanted`. Only trying tells, since `ulimit -u` counts all the user's processes.
int startable_threads(int wanted) {
  std::mutex held;
  std::vector<pthread_t> threads;
  pthread_attr_t small;
  pthread_attr_init(&small);
  pthread_attr_setstacksize(&small, mebibyte / 4);
  {
    const std::scoped_lock lock(held);
    const auto wait = [](void* mutex) -> void* {
      const std::scoped_lock released(*static_cast<std::mutex*>(mutex));
      return nullptr;
    };
    for (pthread_t thread{}; std::ssize(threads) < wanted && pthread_create(&thread, &small, wait, &held) == 0;)
      threads.push_back(thread);
  }
  for (const pthread_t thread : threads) pthread_join(thread, nullptr);
  pthread_attr_destroy(&small);
  return static_cast<int>(threads.size());
}

}  // namespace

int affordable_threads(int wanted) {
  // A thread reserves a stack and up to 128 MiB for its heap, and the buffers need their share too.
  const double room =
      std::min(left_of(RLIMIT_AS, "VmSize:") / (256 * mebibyte), left_of(RLIMIT_DATA, "VmData:") / (32 * mebibyte));
  const int threads = static_cast<int>(std::clamp<double>(room, 1, wanted));
  // oneTBB ends the process if one of its threads does not start. Others keep a claim, or write in the background.
  constexpr int others = 6;
  static std::atomic<int> proven = 1;
  if (threads > proven) proven = std::max<int>(proven, startable_threads(threads - 1 + others) + 1 - others);
  return std::min<int>(threads, proven);
}

int default_thread_count(const Path& root) {
  const char* requested = std::getenv("OMP_NUM_THREADS");
  if (const int threads = requested == nullptr ? 0 : static_cast<int>(std::strtol(requested, nullptr, 10));
      threads > 0) {
    return std::min(threads, 1024);
  }
  cpu_set_t allowed;
  double processors = sched_getaffinity(0, sizeof(allowed), &allowed) == 0 ? CPU_COUNT(&allowed) : CPU_SETSIZE;
  const auto limit_to = [&](std::optional<double> quota, std::optional<double> period) {
    if (quota > 0.0 && period > 0.0) processors = std::min(processors, std::ceil(*quota / *period));
  };
  for (const Path& folder : cgroup_folders(root, "cpu")) {
    limit_to(number_after(folder / "cpu.max"), number_after(folder / "cpu.max", "", 1));
    limit_to(number_after(folder / "cpu.cfs_quota_us"), number_after(folder / "cpu.cfs_period_us"));
  }
  return static_cast<int>(processors);
}

std::int64_t available_memory(const Path& root) {
  double bytes = 1024 * number_after(root / "proc/meminfo", "MemAvailable:").value_or(4e6);
  for (const Path& folder : cgroup_folders(root, "memory")) {
    bytes = std::min({bytes, headroom(folder, "memory.max", "memory.current", "").value_or(bytes),
                      headroom(folder, "memory.high", "memory.current", "").value_or(bytes),
                      headroom(folder, "memory.limit_in_bytes", "memory.usage_in_bytes", "total_").value_or(bytes)});
  }
  return static_cast<std::int64_t>(std::max(
      std::min({bytes, left_of(RLIMIT_AS, "VmSize:"), left_of(RLIMIT_DATA, "VmData:"), left_of_slurm_job()}), 0.0));
}

std::int64_t resident_bytes() { return status_bytes("VmRSS:"); }
std::int64_t resident_file_bytes() { return status_bytes("RssFile:"); }
std::int64_t peak_resident_bytes() { return status_bytes("VmHWM:"); }

std::string processor_name() {
  const std::string line = line_after("/proc/cpuinfo", "model name");
  return line.empty() ? "CPU" : std::string(trimmed(line.substr(line.find(':') + 1)));
}

std::int64_t left_for_buffers(std::int64_t limit, std::int64_t overhead) {
  return std::max(limit - overhead, limit / 4);
}

std::int64_t host_buffer_budget(std::int64_t limit) {
  // Each thread has a stack, and maps a window of the output while it writes.
  return left_for_buffers(limit, resident_bytes() + (8 + 3 * thread_count()) * mebibyte);
}

}  // namespace twinvox
