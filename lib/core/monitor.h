#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <string>

#include "core/range.h"

namespace twinvox {

class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count(); }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

/// Is told how a computation is going; any thread may call it. This base class discards everything.
class Monitor {
 public:
  Monitor() = default;
  /// A copy shares the original's count of host stages, so that one monitor can stand in front of another.
  Monitor(const Monitor&) = default;
  Monitor& operator=(const Monitor&) = delete;
  virtual ~Monitor() = default;

  /// Another `units` of the job's work are done, though not yet safe.
  virtual void advance(double /*units*/) {}
  /// These units are in their files, and need not be computed again whatever happens next.
  virtual void finished(Range /*units*/) {}
  virtual void add_seconds(const std::string& /*stage*/, double /*seconds*/) {}
  /// A line for the user, which --quiet hides.
  virtual void note(const std::string& /*text*/) {}
  /// A warning about the result: always printed, and listed in the report.
  virtual void warn(const std::string& /*text*/) {}

  /// The work was cut into smaller pieces than it would like, to fit the device's memory.
  virtual void shrank_to_fit_device() {}

  bool host_is_working() const { return *host_stages_ > 0; }

 private:
  friend class HostWork;
  std::shared_ptr<std::atomic<int>> host_stages_ = std::make_shared<std::atomic<int>>(0);
};

/// Marks work that waits on no backend. While it lasts, silence from a GPU does not count as a hang.
class HostWork {
 public:
  explicit HostWork(const Monitor& monitor) : count_(monitor.host_stages_) { ++*count_; }
  HostWork(const HostWork&) = delete;
  HostWork& operator=(const HostWork&) = delete;
  ~HostWork() { --*count_; }

 private:
  std::shared_ptr<std::atomic<int>> count_;
};

/// Also times it.
class HostStage {
 public:
  /// `threads` says how many threads do such work side by side, so that their times add up to elapsed time.
  HostStage(Monitor& monitor, const char* stage, int threads = 1)
      : monitor_(monitor), work_(monitor), stage_(stage), threads_(threads) {}
  ~HostStage() { monitor_.add_seconds(stage_, clock_.seconds() / threads_); }

 private:
  Monitor& monitor_;
  HostWork work_;
  const char* stage_;
  int threads_;
  Stopwatch clock_;
};

}  // namespace twinvox
