#pragma once

#include <functional>

#include "run/job.h"
#include "run/supervisor/messages.h"

namespace twinvox {

/// One card, opened and checked in this process, computing in pieces that fit it.
class GpuSession {
 public:
  /// `tell` hears each step, and may be called from any thread. Throws a BackendError if the card is unusable.
  GpuSession(const message::Start& start, std::function<void(const Message&)> tell);

  Backend& backend() { return *backend_; }

  /// Halves the pieces whenever memory runs out, until none is left to halve.
  void compute(Job& job, const message::Assign& assignment, Monitor& monitor);

 private:
  std::function<void(const Message&)> tell_;
  std::unique_ptr<Backend> backend_;
};

}  // namespace twinvox
