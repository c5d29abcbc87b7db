#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

// What this process may use of the machine. `root` is where /proc and /sys are.

namespace twinvox {

/// OMP_NUM_THREADS if it is set; otherwise the processors that affinity and cgroups allow.
int default_thread_count(const std::filesystem::path& root = "/");

/// As many of the threads as can start, and as limits on memory (ulimit -v and -d) have room for.
int affordable_threads(int wanted);

/// Memory that can be taken without swapping or passing the limit of a cgroup, a ulimit or a Slurm job.
std::int64_t available_memory(const std::filesystem::path& root = "/");

std::int64_t resident_bytes();
/// The part of that which maps files.
std::int64_t resident_file_bytes();
std::int64_t peak_resident_bytes();
std::string processor_name();

/// What a limit leaves for buffers once `overhead` is paid. A limit too low for the overhead still leaves a share.
std::int64_t left_for_buffers(std::int64_t limit, std::int64_t overhead);

/// What this process's buffers may take so that the whole of it stays within `limit`.
std::int64_t host_buffer_budget(std::int64_t limit);

}  // namespace twinvox
