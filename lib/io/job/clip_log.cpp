#include "io/job/clip_log.h"

#include <fcntl.h>

#include <cmath>

namespace twinvox {
namespace {

struct ClippedPiece {
  Box box;
  Range samples;
  int64_t clipped;
};

}  // namespace

void ClipLog::add(const Box& box, Range samples, int64_t clipped) const {
  const ClippedPiece piece{box, samples, clipped};
  const File file = File::open_to_write(path_);
  fcntl(file.descriptor(), F_SETFL, O_APPEND);  // Linux then writes at the end, whatever the offset.
  file.write(0, std::as_bytes(std::span(&piece, 1)));
}

int64_t ClipLog::total(const Size3& grid_size) const {
  if (!exists(path_)) return 0;
  const File file = File::open_to_read(path_);
  std::vector<ClippedPiece> pieces(file.size() / sizeof(ClippedPiece));
  file.read(0, std::as_writable_bytes(std::span(pieces)));
  // Each run has the mean share of its piece.
  std::vector<std::pair<Range, double>> runs;
  for (const auto& [box, samples, clipped] : pieces) {
    if (samples.empty() || samples_in(box) < samples.end) continue;  // A power cut may have left zeros.
    for (const Run& run : runs_of(grid_size, box, samples)) {
      runs.push_back(
          {{run.in_grid, run.in_grid + run.count}, static_cast<double>(clipped) / static_cast<double>(samples.size())});
    }
  }
  std::ranges::sort(runs, {}, [](const auto& run) { return run.first.begin; });
  double sum = 0;
  for (int64_t counted_to = 0; const auto& [run, share] : runs) {
    sum += share * static_cast<double>(intersection(run, {counted_to, run.end}).size());
    counted_to = std::max(counted_to, run.end);
  }
  return std::llround(sum);
}

}  // namespace twinvox
