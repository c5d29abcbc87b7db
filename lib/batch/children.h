#pragma once

#include <sys/types.h>

#include "batch/records.h"
#include "run/interrupts.h"

namespace twinvox::batch {

/// The first argument of a job's process. Its order, the batch's folder and the job's command line follow.
inline constexpr const char* step_argument = "--batch-step";

std::vector<std::string> step_words(const Order& order, const Folder& folder, const std::vector<std::string>& args);

/// Processes that end, and are waited for, when this object does or the batch is interrupted.
class Children {
 public:
  struct Ended {
    size_t tag = 0;
    int code = 0;  ///< The exit code, or minus the signal.
    std::string printed;

    /// "died of signal 9 (Killed)"
    std::string description() const;
  };

  Children();
  ~Children();

  /// Runs a program from the PATH.
  void start(size_t tag, const std::string& program, std::vector<std::string> arguments);
  /// Runs this program, which also ends if the batch is killed.
  void start_step(size_t tag, Order order, const Folder& folder, const std::vector<std::string>& args);
  /// Blocks until one has ended.
  Ended next();
  size_t count() const { return running_.size(); }

 private:
  struct Child {
    size_t tag;
    int printed;
  };
  void stop();

  std::map<pid_t, Child> running_;
  OnInterrupt on_interrupt_;
};

}  // namespace twinvox::batch
