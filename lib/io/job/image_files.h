#pragma once

#include "core/findings.h"
#include "io/image/image_stack.h"
#include "io/image/image_writer.h"
#include "io/job/workspace.h"
#include "operation/sink.h"
#include "operation/source.h"

// Image files as the sources and sinks of operations.

namespace twinvox {

/// One or more volumes on one grid: an image file, or a folder that holds a DICOM series.
class FileSource final : public Source {
 public:
  /// These read only headers.
  FileSource(const Path& path, Findings& findings, const std::string& series = {});
  FileSource(const Path& path, const std::vector<StoredImage>& images);

  const Grid& grid() const override { return grid_; }
  int64_t volumes() const override { return header().frames; }
  std::string name() const override { return path_.string(); }
  void read(int64_t plane, Range rows, std::span<float> samples) const override { stack_.read(plane, rows, samples); }

  /// The header and the pixels of each image, even if they are one file: receipts count both.
  std::vector<Path> files() const;
  /// The header of the first file.
  const StoredImage& header() const { return stack_.images().front(); }
  const ImageStack& stack() const { return stack_; }
  ImageStack& stack() { return stack_; }

 private:
  Path path_;
  Grid grid_;
  ImageStack stack_;
};

/// An image file that is written in a workspace. If it stores integers, each sample is a label.
class FileSink final : public Sink {
 public:
  FileSink(Path path, const Storage& storage) : path_(std::move(path)), staged_(path_), storage_(storage) {}

  void set_layout(const Grid& grid, int64_t volumes) override;
  std::string name() const override { return path_.string(); }
  void write(const Box& box, int64_t offset, std::span<const float> samples) const override;

  /// Closes the file, if it is open.
  void stage_in(const Workspace& workspace);
  const ImageWriter& file() const { return *writer_; }

 private:
  Path path_, staged_;
  Storage storage_;
  std::optional<ImageWriter> writer_;
};

// Labels travel through an operation as the 32 bits of an integer in the place of a float, which could not hold them
// all. Only an operation that merely copies samples may take them.

bool holds_label(PixelType type, double value);
float label_bits(double value);

/// The integers of a file, which must outlive this, as labels. `padding` becomes `fill`.
class LabelSource final : public Source {
 public:
  LabelSource(const FileSource& file, std::optional<float> padding, double fill)
      : file_(file), padding_(padding), fill_(fill) {}

  const Grid& grid() const override { return file_.grid(); }
  int64_t volumes() const override { return file_.volumes(); }
  std::string name() const override { return file_.name(); }
  void read(int64_t plane, Range rows, std::span<float> labels) const override;

 private:
  const FileSource& file_;
  std::optional<float> padding_;
  double fill_;
};

}  // namespace twinvox
