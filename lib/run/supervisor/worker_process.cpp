#include "run/supervisor/worker_process.h"

#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <thread>

#include "core/monitor.h"
#include "core/text.h"
#include "run/supervisor/spawn.h"
#include "run/supervisor/supervisor.h"

namespace twinvox {
namespace {

constexpr int poll_milliseconds = 100;

void require(int error) {
  if (error == 0) return;
  throw BackendError({FaultKind::other, "starting the worker",
                      fmt::format("cannot start a process: {}", std::strerror(error)),
                      "Check the limits on processes and open files (ulimit -a)"});
}

std::string last_line_of(int descriptor) {
  std::string tail(200, '\0');
  const off_t start = std::max<off_t>(0, lseek(descriptor, 0, SEEK_END) - std::ssize(tail));
  tail.resize(std::max<ssize_t>(0, pread(descriptor, tail.data(), tail.size(), start)));
  const std::vector<std::string_view> lines = words(tail, "\r\n");
  return lines.empty() ? "" : fmt::format(" after printing '{}'", lines.back());
}

}  // namespace

WorkerProcess::WorkerProcess(const message::Start& start, const std::vector<std::string>& command_line, double timeout)
    : timeout_(timeout), on_interrupt_(OnInterrupt::Phase::stop_workers, [this] { reap(0); }) {
  spawn(command_line);
  send(start);
}

WorkerProcess::~WorkerProcess() {
  reap(is_dismissed_ ? 2 : 0);
  close(output_);
}

void WorkerProcess::spawn(const std::vector<std::string>& command_line) {
  std::array<int, 2> ends{};
  require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0 ? 0 : errno);
  channel_ = std::make_unique<Channel>(ends[0]);
  const Channel theirs(ends[1]);
  output_ = memfd_create("twinvox-worker", MFD_CLOEXEC);
  require(output_ >= 0 ? 0 : errno);

  std::vector<std::string> arguments{worker_argument};
  arguments.insert(arguments.end(), command_line.begin(), command_line.end());
  const auto held = hold_interrupts();
  require(spawn_process(pid_, this_program, arguments,
                        {{ends[1], worker_descriptor}, {output_, STDOUT_FILENO}, {output_, STDERR_FILENO}}));
}

void WorkerProcess::await_any(std::span<WorkerProcess* const> workers) {
  std::vector<pollfd> waits;
  for (const WorkerProcess* worker : workers) waits.push_back({worker->channel_->descriptor(), POLLIN, 0});
  const Stopwatch clock;
  poll(waits.data(), waits.size(), poll_milliseconds);
  // Time for which this process was itself stopped, by Ctrl-Z or a scheduler, is not the worker's silence.
  const double waited = std::min(clock.seconds(), 2e-3 * poll_milliseconds);
  for (WorkerProcess* worker : workers) worker->silence_ += waited;
}

std::optional<Message> WorkerProcess::receive() {
  if (std::optional<Message> received = channel_->receive(false)) {
    silence_ = 0;
    if (const auto* pulse = std::get_if<message::Pulse>(&*received)) stage_ = pulse->stage;
    if (std::holds_alternative<message::Ready>(*received)) stage_ = "computing";
    return received;
  }
  if (channel_->is_closed()) return message::Failed{crash_fault()};
  if (silence_ < timeout_) return std::nullopt;
  return message::Failed{{FaultKind::hang, stage_,
                          fmt::format("the GPU worker hung: no progress for {:.3g} s", timeout_),
                          "Check the card with nvidia-smi, or raise --gpu-timeout if it is only slow"}};
}

void WorkerProcess::set_timeout(double seconds) {
  timeout_ = seconds;
  silence_ = 0;
}

void WorkerProcess::dismiss() {
  shutdown(channel_->descriptor(), SHUT_WR);
  is_dismissed_ = true;
}

std::optional<int> WorkerProcess::reap(double grace) {
  const auto held = hold_interrupts();
  if (pid_ == 0) return std::nullopt;
  int status = 0;
  bool has_ended = false;
  for (const Stopwatch clock; !has_ended && clock.seconds() < grace + 1;) {
    if (clock.seconds() >= grace) kill(pid_, SIGKILL);
    has_ended = waitpid(pid_, &status, WNOHANG) != 0;
    if (!has_ended) std::this_thread::sleep_for(std::chrono::microseconds(250));
  }
  pid_ = 0;
  return has_ended ? std::optional(status) : std::nullopt;
}

Fault WorkerProcess::crash_fault() {
  const std::optional<int> status = reap(1);
  const std::string ending =
      !status                ? "stopped answering"
      : WIFSIGNALED(*status) ? fmt::format("died of signal {} ({})", WTERMSIG(*status), strsignal(WTERMSIG(*status)))
                             : fmt::format("exited early with status {}", WEXITSTATUS(*status));
  const bool was_killed =
      status && WIFSIGNALED(*status) && (WTERMSIG(*status) == SIGKILL || WTERMSIG(*status) == SIGTERM);
  return {
      FaultKind::crash, stage_, "the GPU worker " + ending + last_line_of(output_),
      was_killed
          ? "Something killed it; if that was for lack of host memory, lower --memory"
          : "Check the driver with nvidia-smi and LD_LIBRARY_PATH for a stray libcuda, and reinstall it if need be"};
}

}  // namespace twinvox
