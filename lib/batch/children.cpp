#include "batch/children.h"

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <system_error>

#include "core/text.h"
#include "run/supervisor/spawn.h"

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
  const auto held = hold_interrupts();
  const int printed = memfd_create("twinvox-job", MFD_CLOEXEC);
  pid_t id = 0;
  const int error = printed < 0 ? errno
                                : spawn_process(id, program, std::move(arguments),
                                                {{printed, STDOUT_FILENO}, {printed, STDERR_FILENO}});
  if (error != 0) {
    if (printed >= 0) close(printed);
    throw std::system_error(error, std::generic_category(), "cannot start " + program);
  }
  running_[id] = {tag, printed};
}

void Children::start_step(size_t tag, Order order, const Folder& folder, const std::vector<std::string>& args) {
  order.parent = getpid();
  start(tag, this_program, step_words(order, folder, args));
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
