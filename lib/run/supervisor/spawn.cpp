#include "run/supervisor/spawn.h"

#include <spawn.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

namespace twinvox {

int spawn_process(pid_t& id, const std::string& program, std::vector<std::string> arguments,
                  const std::vector<std::pair<int, int>>& descriptors) {
  arguments.insert(arguments.begin(), program == this_program ? "twinvox" : program);
  std::vector<char*> argv(arguments.size() + 1);
  std::ranges::transform(arguments, argv.begin(), [](std::string& word) { return word.data(); });

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (const auto& [ours, theirs] : descriptors) posix_spawn_file_actions_adddup2(&actions, ours, theirs);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
  const int error = posix_spawnp(&id, program.c_str(), &actions, &attributes, argv.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  return error;
}

}  // namespace twinvox
