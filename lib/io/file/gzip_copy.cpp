#include "io/file/gzip_copy.h"

#include <utility>

#include "core/parallel.h"

namespace twinvox {

GzipCopy::GzipCopy(const Path& plain, std::string_view header, const Path& packed)
    : plain_(File::open_to_read(plain)),
      packed_(File::open_to_write(packed)),
      spool_path_(packed.string() + ".spool"),
      header_bytes_(std::ssize(header)),
      bytes_(plain_.size() - header_bytes_),
      blocks_(divide_up(bytes_, GzipBlock::most_plain_bytes)) {
  // A run that was killed may have left both.
  packed_.resize(0);
  std::filesystem::remove(spool_path_);
  writer_.emplace(packed_).append(std::as_bytes(std::span(header)));
}

GzipCopy::~GzipCopy() { is_abandoned_ = true; }

Range GzipCopy::bytes_of_block(int64_t block) const {
  return intersection({block * GzipBlock::most_plain_bytes, (block + 1) * GzipBlock::most_plain_bytes}, {0, bytes_});
}

void GzipCopy::start(std::function<RangeSet()> complete) {
  if (work_.valid() && work_.wait_for(std::chrono::seconds(0)) != std::future_status::ready) return;
  work_ = std::async(std::launch::async, [this, earlier = std::move(work_), complete = std::move(complete)]() mutable {
    if (earlier.valid()) earlier.get();  // Its failure is passed on to finish().
    pack(complete());
  });
}

void GzipCopy::finish() {
  if (work_.valid()) work_.get();
  RangeSet all;
  all.add({0, bytes_});
  pack(all);
  spool_.reset();
  std::filesystem::remove(spool_path_);
}

void GzipCopy::pack(const RangeSet& complete) {
  std::vector<int64_t> in_turn, early;
  for (const Range bytes : complete.ranges()) {
    for (int64_t block = std::max(next_block_, divide_up(bytes.begin, GzipBlock::most_plain_bytes));
         block < std::ssize(blocks_) && bytes_of_block(block).end <= bytes.end; ++block) {
      if (block == next_block_ + std::ssize(in_turn)) {
        in_turn.push_back(block);
      } else if (blocks_[block].offset < 0) {
        early.push_back(block);
      }
    }
  }
  each_round(in_turn, [&](int64_t /*first*/, std::span<const GzipBlock> round) { writer_->append(round); });
  next_block_ += std::ssize(in_turn);

  // The spool must not take the space that the result may need.
  const int64_t wanted = bytes_ + std::ssize(early) * GzipBlock::most_plain_bytes;
  if (early.empty() || free_bytes(spool_path_.parent_path()).value_or(0) < wanted + wanted / 16) return;
  if (!spool_) spool_.emplace(File::open_to_write(spool_path_));
  each_round(early, [&](int64_t first, std::span<const GzipBlock> round) {
    append_blocks(*spool_, spool_end_, round);
    for (const GzipBlock& block : round) {
      blocks_[early[first++]] = {{nullptr, block.size, block.plain_size, block.checksum}, spool_end_};
      spool_end_ += block.size;
    }
  });
}

void GzipCopy::each_round(const std::vector<int64_t>& wanted,
                          const std::function<void(int64_t, std::span<const GzipBlock>)>& use) {
  constexpr int64_t blocks_for_each_thread = 16;  // Enough that few threads wait at the end of a round.
  std::vector<GzipBlock> blocks(blocks_for_each_thread * thread_count());
  for (const Range round : split({0, std::ssize(wanted)}, std::ssize(blocks))) {
    if (is_abandoned_) return;
    parallel_for(round.size(), [&](int64_t slot) {
      GzipBlock& block = blocks[slot];
      if (const auto& [known, offset] = blocks_[wanted[round.begin + slot]]; offset >= 0) {
        block.size = known.size, block.plain_size = known.plain_size, block.checksum = known.checksum;
        return spool_->read(offset, block.room().first(block.size));
      }
      thread_local std::vector<std::byte> buffer(GzipBlock::most_plain_bytes);
      const Range bytes = bytes_of_block(wanted[round.begin + slot]);
      const std::span plain = std::span(buffer).first(bytes.size());
      plain_.read(header_bytes_ + bytes.begin, plain);
      block.pack(plain);
    });
    use(round.begin, std::span(blocks).first(round.size()));
  }
}

}  // namespace twinvox
