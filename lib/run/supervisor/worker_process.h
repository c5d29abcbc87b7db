#pragma once

#include <sys/types.h>

#include <memory>
#include <span>

#include "run/interrupts.h"
#include "run/supervisor/messages.h"

namespace twinvox {

/// A freshly spawned copy of this program, as its supervisor sees it. Whatever a driver does to it, a crash or a
/// silence of `timeout` seconds arrives as a Failed message like any other.
class WorkerProcess {
 public:
  WorkerProcess(const message::Start& start, const std::vector<std::string>& command_line, double timeout);
  ~WorkerProcess();

  /// Sleeps until one of them has something to say, for a tenth of a second at most.
  static void await_any(std::span<WorkerProcess* const> workers);

  void send(const Message& message) { channel_->send(message); }
  /// Never blocks.
  std::optional<Message> receive();

  /// From now on, how long a silence may last; infinite for a worker that has nothing to do.
  void set_timeout(double seconds);
  /// Lets an idle worker end by itself, which takes a driver a while.
  void dismiss();

 private:
  void spawn(const std::vector<std::string>& command_line);
  /// Kills it unless it ends within `grace` seconds. Returns how it ended; a process stuck in a driver may not.
  std::optional<int> reap(double grace);
  Fault crash_fault();

  pid_t pid_ = 0;
  int output_ = -1;  // What it prints.
  std::unique_ptr<Channel> channel_;
  std::string stage_ = "starting the worker";
  double timeout_;
  double silence_ = 0;
  bool is_dismissed_ = false;
  OnInterrupt on_interrupt_;
};

}  // namespace twinvox
