#include "core/parallel.h"

#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>

#include <utility>

#include "core/thread_team.h"

namespace twinvox {
namespace {

thread_local ThreadTeam* own_team = nullptr;

std::unique_ptr<ThreadTeam>& process_team() {
  static auto team = std::make_unique<ThreadTeam>(tbb::this_task_arena::max_concurrency());
  return team;
}

ThreadTeam& working_team() { return own_team != nullptr ? *own_team : *process_team(); }

}  // namespace

struct ThreadTeam::Arena : tbb::task_arena {
  using task_arena::task_arena;
};

ThreadTeam::ThreadTeam(int threads) : size_(threads), arena_(std::make_unique<Arena>(threads)) {}
ThreadTeam::~ThreadTeam() = default;

ThreadTeam* ThreadTeam::current() { return own_team; }

void ThreadTeam::run(int runners, const std::function<void()>& runner) {
  const auto run_as_member = [&, team = own_team](int) {
    const Membership membership(team);
    runner();
  };
  arena_->execute([&] {
    tbb::this_task_arena::isolate([&] { tbb::parallel_for(0, runners, run_as_member, tbb::simple_partitioner()); });
  });
}

ThreadTeam::Membership::Membership(ThreadTeam* team) : before_(std::exchange(own_team, team)) {}
ThreadTeam::Membership::~Membership() { own_team = before_; }

int thread_count() { return working_team().size(); }

void set_thread_count(int threads) {
  static std::unique_ptr<tbb::global_control> limit;
  process_team().reset();
  limit.reset();
  limit = std::make_unique<tbb::global_control>(tbb::global_control::max_allowed_parallelism, threads);
  process_team() = std::make_unique<ThreadTeam>(threads);
}

void parallel_for(std::int64_t count, const std::function<void(std::int64_t)>& task) {
  ThreadTeam& team = working_team();
  // Handing out indices in order keeps neighbouring tasks close in time, which caches and disks reward.
  std::atomic<std::int64_t> next = 0;
  const auto run = [&] {
    try {
      for (std::int64_t index = next++; index < count; index = next++) {
        team.throw_if_stopped();
        task(index);
      }
    } catch (...) {
      next = count;
      throw;
    }
  };
  const auto runners = static_cast<int>(std::min<std::int64_t>(count, team.size()));
  runners <= 1 ? run() : team.run(runners, run);
}

}  // namespace twinvox
