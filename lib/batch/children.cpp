#include "batch/children.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <system_error>

#include "core/text.h"

namespace twinvox::batch {

std::vector<std::string> step_words(const Order& order, const Folder& folder, const std::vector<std::string>& args) {
  std::vector<std::string> line{step_argument, std::string(trimmed(encoded(order))), folder.path.string()};
  line.insert(line.end(), args.begin(), args.end());
  return line;
}

std::string Children::Ended::description() const {
  return code < 0 ? fmt::format("died of signal {} ({})", -code, strsignal(-code))
                  : fmt::format("exited with status {}", code);
}

Children::Children() : on_interrupt_(OnInterrupt::Phase::stop_workers, [this] { stop(); }) {}

Children::~Children() { stop(); }

void Children::stop() {
  const auto held = hold_interrupts();
  for (const auto& child : running_) {
    kill(child.first, SIGTERM);
    kill(child.first, SIGCONT);
  }
  for (const auto& [id, child] : running_) {
    waitpid(id, nullptr, 0);
    close(child.printed);
  }
  running_.clear();
}

void Children::start(size_t tag, const std::string& program, std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), program == "/proc/self/exe" ? "twinvox" : program);
  std::vector<char*> argv(arguments.size() + 1);
  std::ranges::transform(arguments, argv.begin(), [](std::string& word) { return word.data(); });
  const int printed = memfd_create("twinvox-job", MFD_CLOEXEC);
  if (printed < 0) throw std::system_error(errno, std::generic_category(), "cannot start " + arguments.front());

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) posix_spawn_file_actions_adddup2(&actions, printed, stream);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigaddset(&signals, SIGTERM);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
  const auto held = hold_interrupts();
  pid_t id = 0;
  const int error = posix_spawnp(&id, program.c_str(), &actions, &attributes, argv.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) {
    close(printed);
    throw std::system_error(error, std::generic_category(), "cannot start " + arguments.front());
  }
  running_[id] = {tag, printed};
}

void Children::start_step(size_t tag, Order order, const Folder& folder, const std::vector<std::string>& args) {
  order.parent = getpid();
  start(tag, "/proc/self/exe", step_words(order, folder, args));
}

Children::Ended Children::next() {
  for (;;) {
    int status = 0;
    // Waiting for any process would take the ends of another Children's.
    const pid_t id = waitpid(running_.size() == 1 ? running_.begin()->first : -1, &status, 0);
    const int error = errno;
    const auto held = hold_interrupts();
    if (id < 0 && error != EINTR) throw std::system_error(error, std::generic_category(), "cannot wait for a job");
    const auto entry = running_.extract(id);
    if (entry.empty()) continue;
    const auto [tag, descriptor] = entry.mapped();
    std::string printed(lseek(descriptor, 0, SEEK_END), '\0');
    printed.resize(std::max<ssize_t>(0, pread(descriptor, printed.data(), printed.size(), 0)));
    close(descriptor);
    return {tag, WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status), printed};
  }
}

}  // namespace twinvox::batch
