#pragma once

#include "core/findings.h"
#include "io/image/image_stack.h"
#include "operation/source.h"

namespace twinvox {

/// One or more volumes on one grid: an image file, or a folder that holds a DICOM series.
class FileSource final : public Source {
 public:
  /// These read only headers.
  FileSource(const Path& path, Findings& findings);
  FileSource(const Path& path, const std::vector<StoredImage>& images);

  const Grid& grid() const override { return grid_; }
  int64_t volumes() const override { return header().frames; }
  std::string name() const override { return path_.string(); }
  void read(int64_t plane, Range rows, std::span<float> samples) const override { stack_.read(plane, rows, samples); }

  /// The header of the first file.
  const StoredImage& header() const { return stack_.images().front(); }
  const ImageStack& stack() const { return stack_; }
  ImageStack& stack() { return stack_; }

 private:
  Path path_;
  Grid grid_;
  ImageStack stack_;
};

}  // namespace twinvox
