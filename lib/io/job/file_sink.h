#pragma once

#include "io/image/image_writer.h"
#include "io/job/workspace.h"
#include "operation/sink.h"

namespace twinvox {

/// An image file that is written in a workspace. If it stores integers, each sample is a label (see labels.h).
class FileSink final : public Sink {
 public:
  FileSink(Path path, const Storage& storage) : path_(std::move(path)), staged_(path_), storage_(storage) {}

  void set_layout(const Grid& grid, int64_t volumes) override;
  std::string name() const override { return path_.string(); }
  void write(const Box& box, int64_t offset, std::span<const float> samples) const override;

  void stage_in(const Workspace& workspace);
  const ImageWriter& file() const { return *writer_; }

 private:
  Path path_, staged_;
  Storage storage_;
  std::optional<ImageWriter> writer_;
};

}  // namespace twinvox
