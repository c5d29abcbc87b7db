#include "operation/fallback.h"

#include <utility>

namespace twinvox {
namespace {

/// In timeouts. One hang is waited out in full, and a little is left for the other cards.
constexpr double start_patience = 1.3;

/// Whether a plug-in built with another toolkit might start where this one did not.
bool depends_on_plugin(FaultKind kind) {
  return kind == FaultKind::bad_plugin || kind == FaultKind::old_driver || kind == FaultKind::wrong_architecture ||
         kind == FaultKind::wrong_answer || kind == FaultKind::crash;
}

}  // namespace

FallbackPolicy::FallbackPolicy(const RunSettings& settings, size_t plugins)
    : choice_(settings.backend),
      plugins_(plugins),
      timeout_(settings.gpu_timeout),
      patience_(start_patience * settings.gpu_timeout),
      team_size_(std::max(1, static_cast<int>(choice_.devices.size()))),
      knows_devices_(!choice_.devices.empty()) {}

std::vector<Attempt> FallbackPolicy::first_attempts() const {
  std::vector<Attempt> attempts(team_size_);
  for (size_t k = 0; k < choice_.devices.size(); ++k) attempts[k].device = choice_.devices[k];
  return attempts;
}

std::vector<Attempt> FallbackPolicy::learn_of(const message::Listed& listed) {
  std::vector<Attempt> joining;
  if (std::exchange(knows_devices_, true)) return joining;
  if (choice_.all_devices) team_size_ = static_cast<int>(listed.devices.size());
  for (const int device : ranked(listed.devices)) {
    if (device != listed.chosen) choice_.all_devices ? joining.push_back({device}) : spare_devices_.push_back(device);
  }
  return joining;
}

FallbackPolicy::Decision FallbackPolicy::after_failure(const Attempt& failed, FaultKind kind, bool was_ready,
                                                       bool others_remain) {
  if (kind == FaultKind::hang && !was_ready) patience_ -= start_timeout();
  if (!was_ready && depends_on_plugin(kind) && failed.plugin + 1 < plugins_)
    return {Reaction::other_plugin, Attempt{failed.device, failed.plugin + 1}};
  if (spare_devices_.empty() || patience_ <= 0) return {others_remain ? Reaction::other_gpu : Reaction::cpu};
  const Attempt spare{spare_devices_.front()};
  spare_devices_.pop_front();
  return {Reaction::other_gpu, spare};
}

}  // namespace twinvox
