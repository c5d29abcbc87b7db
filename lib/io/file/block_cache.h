#pragma once

#include <condition_variable>
#include <mutex>
#include <vector>

#include "io/file/file.h"

namespace twinvox {

/// Decodes each of some blocks when it is first read, and keeps it as a file in a folder that processes may share.
class BlockCache {
 public:
  using Decode = std::function<std::vector<std::byte>(std::int64_t block)>;

  BlockCache(std::int64_t blocks, Decode decode) : decode_(std::move(decode)), states_(blocks) {}

  /// A thread that would have to wait for its block decodes one of the next meanwhile.
  void read(const Path& folder, std::int64_t block, std::int64_t offset, std::span<std::byte> bytes);

 private:
  enum class State : char { missing, busy, kept };

  void keep(const Path& file, std::int64_t block) const;

  Decode decode_;
  std::vector<State> states_;
  std::mutex mutex_;
  std::condition_variable changed_;
};

}  // namespace twinvox
