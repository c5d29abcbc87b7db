#pragma once

#include <functional>
#include <mutex>

namespace twinvox {

/// Call before any thread starts. On a signal from a user or a scheduler the clean-ups run, and then it takes effect.
void handle_interrupts();

/// While this is held an interrupt waits. Once an interrupt is being handled, this never returns.
[[nodiscard]] std::unique_lock<std::recursive_mutex> hold_interrupts();

/// A clean-up that runs if the process is interrupted during this object's life.
class OnInterrupt {
 public:
  enum class Phase { stop_workers, remove_files };

  OnInterrupt(Phase when, std::function<void()> action);
  OnInterrupt(const OnInterrupt&) = delete;
  OnInterrupt& operator=(const OnInterrupt&) = delete;
  ~OnInterrupt();

  const Phase phase;
  const std::function<void()> clean_up;
};

}  // namespace twinvox
