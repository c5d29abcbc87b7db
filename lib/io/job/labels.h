#pragma once

#include "io/job/file_source.h"

// Labels travel through an operation as the 32 bits of an integer in the place of a float, which could not hold them
// all. Only an operation that merely copies samples may take them.

namespace twinvox {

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
