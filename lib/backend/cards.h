#pragma once

#include <functional>
#include <future>
#include <vector>

#include "core/error.h"

namespace twinvox {

/// A failure of one of the cards that share some work. The first card is 0, and its partners follow. A plain
/// BackendError is the first card's.
class CardError final : public BackendError {
 public:
  CardError(const Fault& fault, size_t card) : BackendError(fault), card_(card) {}
  size_t card() const { return card_; }

 private:
  size_t card_;
};

inline size_t card_of(const BackendError& error) {
  const auto* named = dynamic_cast<const CardError*>(&error);
  return named == nullptr ? 0 : named->card();
}

/// Calls `task` for the first card on this thread, and for each partner on a thread of its own, and waits for them all.
/// A BackendError comes out as a CardError, so that a run can go on without that card.
inline void on_each_card(size_t partners, const std::function<void(size_t card)>& task) {
  const auto on_card = [&](size_t card) {
    try {
      task(card);
    } catch (const BackendError& error) {
      throw CardError(error.fault(), card);
    }
  };
  std::vector<std::future<void>> running;
  running.reserve(partners);
  for (size_t card = 1; card <= partners; ++card) running.push_back(std::async(std::launch::async, on_card, card));
  on_card(0);
  for (std::future<void>& partner : running) partner.get();
}

}  // namespace twinvox
