#pragma once

#include "run/plugins.h"
#include "run/run_log.h"
#include "run/supervisor/messages.h"

namespace twinvox {

/// Records what a GpuSession tells, in this process or in a worker, and learns its card's `label` from that.
/// `team_size` sessions start side by side.
inline void record_card_news(const Message& told, std::string& label, RunLog& log, int team_size = 1) {
  if (const auto* listed = std::get_if<message::Listed>(&told)) label = label_of(listed->devices[listed->chosen]);
  if (const auto* ready = std::get_if<message::Ready>(&told)) log.add_seconds("gpu_start", ready->seconds / team_size);
  if (const auto* shrank = std::get_if<message::Shrank>(&told))
    log.fell_back({shrank->fault, label, Reaction::smaller_pieces});
}

}  // namespace twinvox
