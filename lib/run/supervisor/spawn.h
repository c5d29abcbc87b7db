#pragma once

#include <sys/types.h>

#include <string>
#include <utility>
#include <vector>

namespace twinvox {

inline constexpr const char* this_program = "/proc/self/exe";

/// Starts this program or one from the PATH, with no signal blocked. `descriptors` pairs the caller's with their
/// numbers in the child. Returns 0 or an errno.
int spawn_process(pid_t& id, const std::string& program, std::vector<std::string> arguments,
                  const std::vector<std::pair<int, int>>& descriptors);

}  // namespace twinvox
