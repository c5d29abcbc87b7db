#pragma once

#include "core/findings.h"
#include "io/image/image_stack.h"
#include "operation/source.h"

// Image files as the sources of operations.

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

// Labels travel through an operation as the 32 bits of an integer in the place of a float, which could not hold them
// all. Only an operation that merely copies samples may take them.

bool holds_label(PixelType type, double value);
float label_bits(double value);
std::vector<std::byte> stored_labels(std::span<const float> labels, PixelType type);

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
