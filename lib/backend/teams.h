#pragma once

#include "backend/buffer.h"
#include "core/parallel.h"

namespace twinvox {

/// The scratch of as many teams (maths/team.h) as can work at once and fit in some bytes, and at least one.
class Teams {
 public:
  Teams(Loops& loops, std::int64_t floats_each, int gpu_threads, std::int64_t bytes) {
    constexpr std::int64_t busy_gpu_threads = 1 << 17;  // Enough for the largest cards.
    const std::int64_t floats = round_up(floats_each, 32);
    const std::int64_t most = loops.is_on_host() ? thread_count() : busy_gpu_threads / gpu_threads;
    const std::int64_t teams = std::clamp<std::int64_t>(bytes / (4 * floats), 1, most);
    memory_ = Buffer<float>(loops, teams * floats);
    scratch_ = {memory_.data(), floats, static_cast<int>(teams)};
  }

  const TeamScratch& scratch() const { return scratch_; }

 private:
  Buffer<float> memory_;
  TeamScratch scratch_;
};

/// What a backend's Buffers may take.
inline std::int64_t buffer_bytes(const Loops& loops, const Limits& limits) {
  return loops.is_on_host() ? limits.memory.host : limits.memory.device;
}

}  // namespace twinvox
