#include "io/file/block_cache.h"

#include <algorithm>

#include "core/parallel.h"

namespace twinvox {

void BlockCache::keep(const Path& file, std::int64_t block) const {
  if (exists(file)) return;
  const Path partial = unique_name_beside(file);
  File::open_to_write(partial).write(0, decode_(block));
  std::filesystem::rename(partial, file);
}

void BlockCache::read(const Path& folder, std::int64_t block, std::int64_t offset, std::span<std::byte> bytes) {
  std::unique_lock lock(mutex_);
  while (states_[block] != State::kept) {
    const auto end = states_.begin() + std::min<std::int64_t>(block + thread_count(), std::ssize(states_));
    const auto state = std::find(states_.begin() + block, end, State::missing);
    if (state == end) {
      changed_.wait(lock);
      continue;
    }
    *state = State::busy;
    lock.unlock();
    std::exception_ptr failure;
    try {
      keep(folder / std::to_string(state - states_.begin()), state - states_.begin());
    } catch (const std::exception&) {
      failure = std::current_exception();
    }
    lock.lock();
    *state = failure ? State::missing : State::kept;
    changed_.notify_all();
    if (failure) std::rethrow_exception(failure);
  }
  lock.unlock();
  File::open_to_read(folder / std::to_string(block)).read(offset, bytes);
}

}  // namespace twinvox
