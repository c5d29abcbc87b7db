#include "io/job/file_sink.h"

#include "io/job/labels.h"

namespace twinvox {

void FileSink::set_layout(const Grid& grid, int64_t volumes) {
  Sink::set_layout(grid, volumes);
  storage_.frames = volumes;
  writer_.emplace(staged_, grid, storage_);
}

void FileSink::stage_in(const Workspace& workspace) {
  staged_ = workspace.staged(path_);
  writer_.emplace(staged_, grid(), storage_);
}

void FileSink::write(const Box& box, int64_t offset, std::span<const float> samples) const {
  if (storage_.type == PixelType::float32) return writer_->write(box, offset, samples);
  for (const Run& run : runs_of(grid().size, box, {offset, offset + std::ssize(samples)}))
    writer_->write_stored(run.in_grid, stored_labels(samples.subspan(run.in_box - offset, run.count), storage_.type));
}

}  // namespace twinvox
