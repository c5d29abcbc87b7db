#pragma once

#include <array>
#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "backend/backend.h"
#include "core/error.h"
#include "core/findings.h"
#include "core/monitor.h"
#include "core/range.h"

namespace twinvox {

/// Where some work was done.
struct Place {
  std::string backend;  ///< "cpu", "cuda", or "checkpoint" for what an earlier run did.
  std::string device;

  bool operator==(const Place&) const = default;
};

struct Piece {
  Place place;
  Range units;
};

enum class Reaction { smaller_pieces, other_plugin, other_gpu, cpu };

inline std::string name_of(Reaction reaction) {
  return std::array{"smaller_pieces", "other_plugin", "other_gpu", "cpu"}[static_cast<int>(reaction)];
}

struct Fallback {
  Fault fault;
  std::string device;
  Reaction reaction = Reaction::cpu;

  std::string description() const { return (device.empty() ? "" : "on " + device + ", ") + describe(fault); }
};

/// What happened in a run.
struct RunRecord {
  std::vector<Piece> pieces;  ///< In the order in which they were finished.
  std::vector<Fallback> fallbacks;
  std::map<std::string, double> stage_seconds;
  Findings findings;
  Memory peak_memory;
  double seconds = 0;
};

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
