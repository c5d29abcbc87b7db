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

FileSink& Job::sink(const Path& path, std::optional<Tolerance> tolerance, const Storage& storage) {
  for (const Path& file : ImageWriter(path, {}).files()) outputs.push_back({file, std::exchange(tolerance, {})});
  return *sinks_.emplace_back(&keep<FileSink>(path, storage));
}

void Job::adopt(Operation& operation) {
  operation_ = &operation;
  outline_ = operation.outline();
  if (!outline_.reads_sources) {
    images_.clear();
    on_start.clear();
  }
  for (const ImageStack* images : images_) disk += DiskNeed::exactly(images->unpacked_bytes());
  for (const FileSink* sink : sinks_) disk += sink->file().disk();
}

void Job::write_all_in_last_unit() {
  for (Output& output : outputs) output.unit = outline_.units - 1;
}

void Job::work_in(const Workspace& workspace) {
  workspace_ = workspace;
  store_.emplace(workspace, disk.most - disk.least);
  for (size_t k = 0; k < images_.size(); ++k) images_[k]->use_unpacked(unpacked_file(k));
  for (FileSink* sink : sinks_) sink->stage_in(workspace);
}

void Job::start() {
  for (const std::function<void()>& step : on_start) step();
  on_start.clear();
}

void Job::prepare(const Context& context) {
  parallel_for(std::ssize(images_), [&](int64_t k) { images_[k]->unpack(unpacked_file(k)); });
  start();
  operation_->prepare(context);
  for (const FileSink* sink : sinks_) sink->file().reserve();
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

void Job::finish(const Context& context) {
  operation_->finish(context);
  if (!on_finish.empty() || !sinks_.empty()) {
    const HostStage stage(context.monitor, "write");
    for (const std::function<void(Monitor&)>& step : on_finish) step(context.monitor);
    for (const FileSink* sink : sinks_) sink->file().finish();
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
         std::ranges::all_of(sinks_, [](const FileSink* sink) { return sink->file().is_reserved(); });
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
