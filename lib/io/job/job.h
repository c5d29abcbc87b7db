#pragma once

#include "io/job/file_sink.h"
#include "io/job/file_store.h"
#include "io/job/image_files.h"
#include "operation/operation.h"

namespace twinvox {

/// Limits on the difference between two images or tables. Each one that is set must hold.
struct Tolerance {
  std::optional<double> relative_l2;
  std::optional<double> max_absolute;
  std::optional<double> min_psnr;
  std::optional<double> rms;
  double rounding = 0;  ///< The RMS difference that storing integers may add to `relative_l2`.
};

struct Output {
  Path path;
  /// How far the backends may differ in this file; `verify` leaves out files that have none.
  std::optional<Tolerance> tolerance;
  /// A scratch file that `verify` compares in its place, if no one limit suits the output's own numbers.
  std::string stand_in;
  std::optional<int64_t> unit;  ///< The one that writes the whole file, if any does.
};

/// An operation with the files that it reads and writes. A command opens its inputs and outputs here, and then sets the
/// operation that joins them. Until it runs, only headers and small tables are read, and nothing is printed.
class Job final : public Operation {
 public:
  ~Job() override;

  // A batch's receipts hold a digest of these two lists, so a released command must keep their order.
  std::vector<Path> inputs;     ///< Every file that the result depends on.
  std::vector<Output> outputs;  ///< The workspace is made beside the first.
  DiskNeed disk;                ///< In the workspace, besides the sinks'.
  Findings findings;
  /// These run in each process before it reads a sample, and once after the last unit while the sinks can be read.
  std::vector<std::function<void()>> on_start;
  std::vector<std::function<void(Monitor&)>> on_finish;

  /// Makes something that lives as long as the job, such as a reader that the operation refers to.
  template <typename Part, typename... Values>
  Part& keep(Values&&... values) {
    return *static_cast<Part*>(parts_.emplace_back(std::make_shared<Part>(std::forward<Values>(values)...)).get());
  }

  /// Leaves out those that are empty.
  void add_inputs(const std::vector<Path>& files);
  /// Images that the job reads in rows, and so unpacks first if they are compressed. They must live as long as it does.
  void add_images(ImageStack& images) { images_.push_back(&images); }
  /// One or more volumes, from a file or a folder of DICOM slices.
  const FileSource& source(const Path& path, const std::string& series = {});
  /// A single volume in one file. The header of one that `is_placed` must say where it lies.
  const FileSource& volume(const Path& path, bool is_placed = true);
  FileSink& sink(const Path& path, std::optional<Tolerance> tolerance, const OutputForm& form = {});

  /// The operation's constructor gets the findings as its last argument.
  template <typename Kind, typename... Values>
  Kind& set_operation(Values&&... values) {
    Kind& operation = keep<Kind>(std::forward<Values>(values)..., findings);
    adopt(operation);
    return operation;
  }
  /// For an operation whose last unit writes all the outputs.
  void write_all_in_last_unit();

  DiskNeed whole_disk() const;
  /// Throws an InputError unless the file or the slices of an output could be written.
  void check_output(const Path& output) const;

  /// Comes before all that follows.
  void work_in(const Workspace& workspace);
  Path staged(const Path& output) const { return workspace_.staged(output); }
  Path scratch(const std::string& name) const { return workspace_.scratch(name); }
  Store& store() { return *store_; }

  /// Makes the samples of the inputs ready to read. prepare() starts with it.
  void open_inputs();
  void prepare(const Context& context) override;
  void preload() override;
  void compute(Range units, const Context& context) override;
  /// All units that any process has finished so far. Returns at once.
  void completed(const RangeSet& units);
  /// Leaves each output whole at its staged path.
  void finish(const Context& context) override;
  bool resume(const RangeSet& finished, const Store& store) override;
  /// Of what some finished units have written to the outputs. A file that is missing is an InputError.
  std::uint32_t checksum(Range units) const;

 private:
  void adopt(Operation& operation);
  void start();
  Path unpacked_file(size_t images) const { return scratch("input-" + std::to_string(images)); }

  std::vector<std::shared_ptr<void>> parts_;
  std::vector<ImageStack*> images_;
  std::vector<FileSink*> sinks_;
  Operation* operation_ = nullptr;
  Workspace workspace_{""};
  std::optional<FileStore> store_;
};

}  // namespace twinvox
