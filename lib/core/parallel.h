#pragma once

#include <cstdint>
#include <functional>

namespace twinvox {

/// How many threads parallel_for uses: those of this thread's team, or else those of the whole process.
int thread_count();
/// For the whole process, and so also for its other users of oneTBB.
void set_thread_count(int threads);

/// Calls `task` with every index below `count`, in any order. Rethrows the first exception.
/// A thread that waits in a nested call runs no task of the outer one, so tasks may hold thread-local scratch.
void parallel_for(std::int64_t count, const std::function<void(std::int64_t)>& task);

}  // namespace twinvox
