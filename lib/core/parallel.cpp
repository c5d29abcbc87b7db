#include "core/parallel.h"

#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>

#include <atomic>
#include <memory>

namespace twinvox {
namespace {

struct Workers {
  explicit Workers(int threads) : limit(tbb::global_control::max_allowed_parallelism, threads), arena(threads) {}
  tbb::global_control limit;
  tbb::task_arena arena;
};

std::unique_ptr<Workers>& workers() {
  static auto instance = std::make_unique<Workers>(tbb::this_task_arena::max_concurrency());
  return instance;
}

}  // namespace

int thread_count() { return workers()->arena.max_concurrency(); }

void set_thread_count(int threads) {
  workers().reset();
  workers() = std::make_unique<Workers>(threads);
}

void parallel_for(std::int64_t count, const std::function<void(std::int64_t)>& task) {
  const auto runners = static_cast<int>(std::min<std::int64_t>(count, thread_count()));
  if (runners <= 1) {
    for (std::int64_t index = 0; index < count; ++index) task(index);
    return;
  }
  // Handing out indices in order keeps neighbouring tasks close in time, which caches and disks reward.
  std::atomic<std::int64_t> next = 0;
  const auto run = [&](int) {
    try {
      for (std::int64_t index = next++; index < count; index = next++) task(index);
    } catch (...) {
      next = count;
      throw;
    }
  };
  workers()->arena.execute(
      [&] { tbb::this_task_arena::isolate([&] { tbb::parallel_for(0, runners, run, tbb::simple_partitioner()); }); });
}

}  // namespace twinvox
