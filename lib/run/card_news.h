#pragma once

#include "run/ledger.h"
#include "run/messages.h"
#include "run/plugins.h"

namespace twinvox {

/// Records what a GpuSession tells, in this process or in a worker, and learns its card's `label` from that.
/// `team_size` sessions start side by side.
inline void record_card_news(const Message& told, std::string& label, Ledger& ledger, int team_size = 1) {
  if (const auto* listed = std::get_if<message::Listed>(&told)) label = label_of(listed->devices[listed->chosen]);
  if (const auto* ready = std::get_if<message::Ready>(&told))
    ledger.add_seconds("gpu_start", ready->seconds / team_size);
  if (const auto* shrank = std::get_if<message::Shrank>(&told))
    ledger.fell_back({shrank->fault, label, Reaction::smaller_pieces});
}

}  // namespace twinvox
