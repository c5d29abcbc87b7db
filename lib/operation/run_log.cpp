#include "operation/run_log.h"

namespace twinvox {
namespace {

/// Whether this is how the machine normally is, rather than something that went wrong.
bool is_routine(const Fallback& fallback) {
  const FaultKind kind = fallback.fault.kind;
  if (fallback.reaction == Reaction::other_plugin)
    return kind == FaultKind::old_driver || kind == FaultKind::wrong_architecture;
  return kind == FaultKind::no_plugin || kind == FaultKind::no_driver ||
         (kind == FaultKind::no_device && fallback.reaction == Reaction::cpu);
}

}  // namespace

void RunLog::begin(int64_t units, const RangeSet& resumed, std::function<void(const RangeSet&)> on_finished) {
  units_ = units;
  for (const Range range : resumed.ranges()) finished_on({"checkpoint", ""}, range);
  on_finished_ = std::move(on_finished);
  advanced_ = static_cast<double>(resumed.count());
}

void RunLog::work_on(const Place& place) {
  own_place_ = place;
  note(fmt::format("Backend: {} ({})", place.backend, place.device));
}

void RunLog::advance(double units) {
  const std::scoped_lock lock(mutex_);
  advanced_ += units;
  display_.show_progress(advanced_ / static_cast<double>(units_));
}

void RunLog::add_seconds(const std::string& stage, double seconds) {
  const std::scoped_lock lock(mutex_);
  record_.stage_seconds[stage] += seconds;
}

void RunLog::note(const std::string& text) {
  const std::scoped_lock lock(mutex_);
  if (said_.insert(text).second) display_.note(text);
}

void RunLog::warn(const std::string& text) {
  const std::scoped_lock lock(mutex_);
  if (!said_.insert(text).second) return;
  display_.warn(text);
  record_.findings.warnings.push_back(text);
}

void RunLog::finished_on(const Place& place, Range units) {
  const std::scoped_lock lock(mutex_);
  finished_.add(units);
  record_.pieces.push_back({place, units});
  if (on_finished_) on_finished_(finished_);
}

void RunLog::fell_back(const Fallback& fallback) {
  const std::scoped_lock lock(mutex_);
  constexpr std::array reactions{"Using smaller pieces", "Trying another plug-in", "Moving to another GPU",
                                 "Using the CPU"};
  const std::string line =
      fmt::format("{}: {}", reactions[static_cast<int>(fallback.reaction)], fallback.description());
  is_routine(fallback) ? display_.note(line) : display_.warn(line);
  record_.fallbacks.push_back(fallback);
  advanced_ = static_cast<double>(finished_.count());
}

void RunLog::add_peak_memory(const Memory& peak) {
  const std::scoped_lock lock(mutex_);
  record_.peak_memory.host += peak.host;
  record_.peak_memory.device = std::max(record_.peak_memory.device, peak.device);
}

std::vector<Range> RunLog::unfinished(Range within) {
  const std::scoped_lock lock(mutex_);
  return finished_.missing_from(within);
}

}  // namespace twinvox
