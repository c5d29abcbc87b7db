#pragma once

#include "backend/buffer.h"
#include "backend/caller_memory.h"
#include "operation/runner.h"

// The GPUs of a process that calls the library many times.

namespace twinvox::v1 {

/// For the whole process.
IdleSessions& idle_sessions();

/// A child that was forked after a call can use neither the threads nor the GPU that its parent had started.
bool is_forked_after_call();
std::optional<Fault> fault_of_fork();

/// The card on which a caller keeps arrays. Calls and projectors share it, and it returns its memory when the last has
/// gone.
class SharedCard {
 public:
  /// Throws a BackendError if no plug-in can use it.
  static std::shared_ptr<SharedCard> open(int index, RunLog& log);

  SharedCard(std::unique_ptr<GpuSession> session, int index);
  ~SharedCard();

  int index() const { return index_; }
  std::string label() const { return session_->label(); }
  /// Any thread may call copy() on it. All else needs the mutex.
  CallerMemory& memory() const { return *session_->backend().caller_memory(); }
  twinvox::Backend& backend() const { return session_->backend(); }
  std::mutex& mutex() { return mutex_; }

  /// Throws an InputError unless the samples lie on this card.
  void check_holds(std::span<const float> samples, const std::string& name) const;
  bool all_finite(std::span<const float> samples);
  /// Room for so many floats until the next call; null if the card has too little.
  float* scratch(int64_t floats);

 private:
  std::unique_ptr<GpuSession> session_;
  int index_;
  std::mutex mutex_;
  Buffer<float> scratch_;
  int64_t scratch_floats_ = 0;
};

/// Lets go of something that holds memory on a card. Freeing it on the caller's thread would start CUDA on that
/// thread's own card.
void release_on(const SharedCard& card, const std::function<void()>& release) noexcept;

}  // namespace twinvox::v1
