#pragma once

#include <deque>

#include "operation/gpu_session.h"
#include "operation/plugins.h"
#include "operation/run_log.h"
#include "operation/run_settings.h"

namespace twinvox {

/// A card, and the plug-in through which it is used, counted from the newest.
struct Attempt {
  int device = best_device;
  size_t plugin = 0;
};

/// Decides which plug-in and card to try, and what follows a failure. It starts nothing itself, so the runners in this
/// process and in workers share it.
class FallbackPolicy {
 public:
  FallbackPolicy(const RunSettings& settings, size_t plugins);

  std::vector<Attempt> first_attempts() const;
  /// The first list of cards gives the spare ones. Returns those that are to start at once instead.
  std::vector<Attempt> learn_of(const message::Listed& listed);

  struct Decision {
    Reaction reaction;
    std::optional<Attempt> next;  ///< None if the work goes to the CPU, or to the cards that are still at it.
  };
  Decision after_failure(const Attempt& failed, FaultKind kind, bool was_ready, bool others_remain);

  /// How many cards work side by side.
  int team_size() const { return team_size_; }
  /// The seconds for which a card that is starting up may be silent.
  double start_timeout() const { return std::min(timeout_, patience_); }

 private:
  BackendChoice choice_;
  size_t plugins_;
  double timeout_;
  double patience_;  // How much longer hangs at start-up may last, in all.
  int team_size_;
  bool knows_devices_;
  std::deque<int> spare_devices_;
};

/// Records what a GpuSession tells, in this process or in a worker, and learns its card's `label` from that.
void record_session_event(const auto& event, std::string& label, RunLog& log, int team_size) {
  if (const auto* listed = std::get_if<message::Listed>(&event)) label = label_of(listed->devices[listed->chosen]);
  if (const auto* ready = std::get_if<message::Ready>(&event)) log.add_seconds("gpu_start", ready->seconds / team_size);
  if (const auto* shrank = std::get_if<message::Shrank>(&event))
    log.fell_back({shrank->fault, shrank->device, Reaction::smaller_pieces});
}

}  // namespace twinvox
