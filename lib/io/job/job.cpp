#include "io/job/job.h"

#include "core/parallel.h"
#include "io/file/checksum.h"

namespace twinvox {

// Later parts refer to earlier ones.
Job::~Job() {
  while (!parts_.empty()) parts_.pop_back();
}

void Job::add_inputs(const std::vector<Path>& files) {
  std::ranges::copy_if(files, back_inserter(inputs), [](const Path& file) { return !file.empty(); });
}

const FileSource& Job::source(const Path& path, const std::string& series) {
  auto& images = keep<FileSource>(path, findings, series);
  add_inputs(images.files());
  add_images(images.stack());
  return images;
}

const FileSource& Job::volume(const Path& path, bool is_placed) {
  const StoredImage image = require_image(path);
  if (image.frames != 1 || image.components != 1)
    throw InputError("{} has several frames or channels; give one volume", path.string());
  check_grid(image.grid, path.string());
  findings.corrects_first_release |= image.corrects_first_release;
  if (is_placed) check_placement(image, findings);
  auto& single = keep<FileSource>(path, std::vector{image});
  add_inputs(single.files());
  add_images(single.stack());
  return single;
}

FileSink& Job::sink(const Path& path, std::optional<Tolerance> tolerance, const OutputForm& form) {
  for (const Path& file : ImageWriter(path, {}, {}, form.meaning).files())
    outputs.push_back({file, std::exchange(tolerance, {})});
  return *sinks_.emplace_back(&keep<FileSink>(path, form));
}

void Job::adopt(Operation& operation) {
  operation_ = &operation;
  outline_ = operation.outline();
  if (!outline_.reads_sources) {
    images_.clear();
    on_start.clear();
  }
  for (const ImageStack* images : images_) disk += DiskNeed::exactly(images->unpacked_bytes());
}

DiskNeed Job::whole_disk() const {
  DiskNeed need = disk;
  for (const FileSink* sink : sinks_) need += sink->disk();
  return need;
}

void Job::check_output(const Path& output) const {
  if (!SlicePattern::in(output)) return check_writable(output);
  if (std::ranges::count(sinks_, output.string(), &FileSink::name) == 0)
    throw InputError("{} is no volume, and cannot be written as slices; rename it", output.string());
  check_slices_writable(output);
}

void Job::write_all_in_last_unit() {
  for (Output& output : outputs) output.unit = outline_.units - 1;
}

void Job::work_in(const Workspace& workspace) {
  workspace_ = workspace;
  const DiskNeed need = whole_disk();
  store_.emplace(workspace, need.most - need.least);
  for (size_t k = 0; k < images_.size(); ++k) images_[k]->use_unpacked(unpacked_file(k));
  for (FileSink* sink : sinks_) sink->stage_in(workspace);
}

void Job::start() {
  for (const std::function<void()>& step : on_start) step();
  on_start.clear();
}

void Job::open_inputs() {
  parallel_for(std::ssize(images_), [&](int64_t k) { images_[k]->unpack(unpacked_file(k)); });
  start();
}

void Job::prepare(const Context& context) {
  open_inputs();
  operation_->prepare(context);
  for (FileSink* sink : sinks_) sink->prepare(context, outline_.share_granule > 0);
  throw_late_write_error();
}

void Job::preload() {
  const auto is_plain = [](const ImageStack* images) { return images->unpacked_bytes() == 0; };
  if (!std::ranges::all_of(images_, is_plain)) return;  // They are not unpacked yet.
  start();
  operation_->preload();
}

void Job::compute(Range units, const Context& context) {
  start();
  for (FileSink* sink : sinks_) sink->start(context.store);
  // Closing a file reports a write that failed late, and lets NFS remove it.
  const auto close_sinks = [&] {
    for (FileSink* sink : sinks_) sink->stage_in(workspace_);
  };
  try {
    operation_->compute(units, context);
  } catch (const std::exception&) {
    close_sinks();
    throw;
  }
  close_sinks();
}

void Job::completed(const RangeSet& units) {
  // Where each unit needs the one before it, only the last writes much, and a job may have thousands of sinks.
  if (outline_.share_granule == 0) return;
  for (FileSink* sink : sinks_) {
    std::vector<Box> boxes;
    for (const Range range : units.ranges()) boxes.push_back(operation_->written_by(range, *sink));
    sink->completed(std::move(boxes));
  }
}

void Job::finish(const Context& context) {
  operation_->finish(context);
  if (!on_finish.empty() || !sinks_.empty()) {
    const HostStage stage(context.monitor, "write");
    for (const std::function<void(Monitor&)>& step : on_finish) step(context.monitor);
    for (FileSink* sink : sinks_) sink->finish(context.monitor, findings);
  }
  for (const FileSink* sink : sinks_) {
    if (sink->step() == 0) continue;
    // Two values that are rounded apart differ by at most 0.41 steps in the mean.
    std::optional<Tolerance>& tolerance = std::ranges::find(outputs, Path(sink->name()), &Output::path)->tolerance;
    if (tolerance) tolerance->rounding = sink->step() / 2;
  }
  throw_late_write_error();
}

bool Job::resume(const RangeSet& finished, const Store& store) {
  if (outline_.share_granule == 0 && finished.ranges().front() != Range{0, finished.count()}) return false;
  const auto is_lost = [&](const Output& output) {
    return output.unit && finished.missing_from({*output.unit, *output.unit + 1}).empty() &&
           !exists(staged(output.path));
  };
  return operation_->resume(finished, store) && std::ranges::none_of(outputs, is_lost) &&
         std::ranges::all_of(sinks_, [&](FileSink* sink) { return sink->resume(store); });
}

std::uint32_t Job::checksum(Range units) const {
  std::uint32_t sum = 0;
  for (const FileSink* sink : sinks_) {
    if (const Box box = operation_->written_by(units, *sink); samples_in(box) > 0)
      sum = sink->file().checksum(box, sum);
  }
  sum = checksum_of_earlier_fits(workspace_, units, sum);
  for (const Output& output : outputs) {
    if (output.unit && units.contains(*output.unit)) sum = checksum_of(staged(output.path), sum);
  }
  return sum;
}

}  // namespace twinvox
