#pragma once

#include <functional>
#include <mutex>
#include <set>

#include "core/monitor.h"
#include "operation/run_record.h"

namespace twinvox {

/// Shows a run to its user as it goes. This base class shows nothing.
class Display {
 public:
  virtual ~Display() = default;
  virtual void note(const std::string& /*text*/) {}
  virtual void warn(const std::string& /*text*/) {}
  virtual void show_progress(double /*fraction*/) {}
};

/// The account of a run: tells the user, keeps the record, and knows what is left to do.
class RunLog final : public Monitor {
 public:
  explicit RunLog(Display& display) : display_(display) {}

  /// `on_finished` hears of every new piece, with all that is finished by then.
  void begin(int64_t units, const RangeSet& resumed, std::function<void(const RangeSet&)> on_finished = {});
  /// Says where the work that this process does itself is done.
  void work_on(const Place& place);

  void advance(double units) override;
  void finished(Range units) override { finished_on(own_place_, units); }
  void add_seconds(const std::string& stage, double seconds) override;
  void note(const std::string& text) override;
  void warn(const std::string& text) override;

  void finished_on(const Place& place, Range units);
  void fell_back(const Fallback& fallback);
  /// Adds a worker's peak to that of the processes that ran beside it.
  void add_peak_memory(const Memory& peak);

  std::vector<Range> unfinished(Range within);
  std::vector<Range> unfinished() { return unfinished({0, units_}); }
  double seconds() const { return clock_.seconds(); }
  /// Only while no work is going on.
  RunRecord& record() { return record_; }

 private:
  std::mutex mutex_;
  Display& display_;
  Stopwatch clock_;
  RunRecord record_;
  Place own_place_;
  int64_t units_ = 1;
  double advanced_ = 0;
  RangeSet finished_;
  std::function<void(const RangeSet&)> on_finished_;
  std::set<std::string> said_;  // Workers that share a job say the same things.
};

}  // namespace twinvox
