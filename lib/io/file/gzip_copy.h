#pragma once

#include <atomic>
#include <future>

#include "io/file/gzip.h"

namespace twinvox {

/// Compresses a plain file while it is still being written. Blocks that are ready before their turn wait in a spool
/// file. The result does not depend on the order in which they come.
class GzipCopy {
 public:
  /// `header` stands in for the first bytes of the plain file, which has its full size.
  GzipCopy(const Path& plain, std::string_view header, const Path& packed);
  GzipCopy(const GzipCopy&) = delete;
  GzipCopy& operator=(const GzipCopy&) = delete;
  ~GzipCopy();

  /// Starts to compress the bytes that `complete` gives, counted from the header's end, and returns at once. It does
  /// nothing while an earlier call is still at work.
  void start(std::function<RangeSet()> complete);
  /// Compresses the rest, once all is written.
  void finish();

 private:
  /// A block without its bytes, and where they lie in the spool.
  struct Spooled {
    GzipBlock block;
    std::int64_t offset = -1;
  };

  Range bytes_of_block(std::int64_t block) const;
  void pack(const RangeSet& complete);
  /// Compresses some blocks or fetches them from the spool, a round at a time, and hands each round on with the place
  /// of its first in `wanted`.
  void each_round(const std::vector<std::int64_t>& wanted,
                  const std::function<void(std::int64_t first, std::span<const GzipBlock>)>& use);

  File plain_, packed_;
  Path spool_path_;
  std::optional<File> spool_;
  std::optional<GzipWriter> writer_;
  std::int64_t header_bytes_, bytes_, next_block_ = 0, spool_end_ = 0;
  std::vector<Spooled> blocks_;
  std::atomic<bool> is_abandoned_ = false;
  std::future<void> work_;  // Last, so that it ends first.
};

}  // namespace twinvox
