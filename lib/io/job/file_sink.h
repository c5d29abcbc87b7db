#pragma once

#include <future>

#include "io/image/image_writer.h"
#include "io/job/workspace.h"
#include "operation/operation.h"

namespace twinvox {

/// How an output is to be stored. If the type is an integer and the meaning has no rescale, each sample is a label.
struct OutputForm {
  Storage storage;
  Meaning meaning;
  bool finds_range = false;  ///< The rescale is replaced by one that suits the values.
};

/// An image file that is written in a workspace. A Job takes it through the steps below, in their order.
///
/// A range that has to be found comes from samples that are computed beforehand, if there are any. Otherwise the image
/// is first written as float32, and rounded once it is whole.
class FileSink final : public Sink {
 public:
  using ValueSampler = std::function<std::vector<float>(const Context&)>;

  FileSink(Path path, OutputForm form);
  ~FileSink() override;

  void set_layout(const Grid& grid, int64_t volumes) override;
  std::string name() const override { return path_.string(); }
  void write(const Box& box, int64_t offset, std::span<const float> samples) const override;
  bool interleaves_volumes() const override { return writer_->interleaves(); }
  /// What write() writes to.
  const ImageWriter& file() const { return draft_ ? *draft_ : *writer_; }

  /// It is called once, after the operation is prepared.
  void take_range_from(ValueSampler sampler);
  DiskNeed disk() const;
  /// Closes the file, if it is open.
  void stage_in(const Workspace& workspace);
  /// Whether an earlier run has left the files whole.
  bool resume(const Store& store);
  /// If the operation `streams`, and so takes little memory, a file on tmpfs gets its pages while it computes.
  void prepare(const Context& context, bool streams);
  /// In each process, before it writes.
  void start(const Store& store);
  /// These parts are written for good, so they can be compressed while the rest is computed.
  void completed(std::vector<Box> boxes);
  void finish(Monitor& monitor, Findings& findings);

  /// What one stored level stands for; 0 if the values are not rounded.
  double step() const { return form_.meaning.rescale ? form_.meaning.rescale->slope : 0; }

 private:
  void open_writers();
  bool adopt_range(const Store& store);
  void round_draft();
  void write_rounded(const Box& box, int64_t offset, std::span<const float> samples) const;
  void report_range(Monitor& monitor, Findings& findings) const;

  Path path_;
  OutputForm form_;
  ValueSampler sampler_;
  std::optional<Workspace> workspace_;
  std::shared_ptr<const ImageWriter> writer_, draft_;
  std::unique_ptr<GzipCopy> packing_;
  std::future<void> allocation_;
};

}  // namespace twinvox
