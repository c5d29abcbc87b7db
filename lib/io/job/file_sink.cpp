#include "io/job/file_sink.h"

#include <numeric>

#include "core/parallel.h"
#include "core/text.h"
#include "io/file/gzip_copy.h"
#include "io/image/rounding.h"
#include "io/job/clip_log.h"
#include "io/job/image_files.h"
#include "operation/host.h"

namespace twinvox {
namespace {

constexpr const char* range_record = "output-range";
/// Below this, a thread for work in the background gains nothing.
constexpr int64_t least_background_bytes = 4 * mebibyte;

/// Calls use(offset, samples) for all of an image, on all threads.
void each_piece(const ImageWriter& image, int64_t samples, int64_t piece_samples,
                const std::function<void(int64_t, std::span<const float>)>& use) {
  const std::vector<Range> pieces = split({0, samples}, piece_samples);
  parallel_for(std::ssize(pieces), [&](int64_t index) {
    thread_local std::vector<float> values;
    values.resize(pieces[index].size());
    image.read_run(pieces[index].begin, values);
    use(pieces[index].begin, values);
  });
}

}  // namespace

FileSink::FileSink(Path path, OutputForm form) : path_(std::move(path)), form_(std::move(form)) {}

FileSink::~FileSink() = default;

void FileSink::set_layout(const Grid& grid, int64_t volumes) {
  Sink::set_layout(grid, volumes);
  form_.storage.frames = volumes;
  open_writers();
}

void FileSink::take_range_from(ValueSampler sampler) {
  sampler_ = std::move(sampler);
  open_writers();
}

void FileSink::stage_in(const Workspace& workspace) {
  workspace_ = workspace;
  open_writers();
}

void FileSink::open_writers() {
  writer_ = std::make_shared<ImageWriter>(workspace_ ? workspace_->staged(path_) : path_, grid(), form_.storage,
                                          form_.meaning);
  draft_.reset();
  if (form_.finds_range && !sampler_)
    draft_ = std::make_shared<ImageWriter>(workspace_.value_or(Workspace("")).scratch("unrounded.mha"), grid());
}

DiskNeed FileSink::disk() const {
  DiskNeed need = writer_->disk();
  if (draft_) need += draft_->disk();
  return need;
}

bool FileSink::adopt_range(const Store& store) {
  if (!store.load(range_record)) return false;
  form_.meaning.rescale = rescale_for(store.load_value<Interval>(range_record), form_.storage.type);
  open_writers();
  return true;
}

bool FileSink::resume(const Store& store) { return (!sampler_ || adopt_range(store)) && file().is_reserved(); }

void FileSink::prepare(const Context& context, bool streams) {
  if (sampler_ && !adopt_range(context.store)) {
    const HostStage stage(context.monitor, "range");
    context.store.save_value(range_record, range_from_sample(sampler_(context), form_.storage.type));
    start(context.store);
  }
  if (draft_) draft_->reserve();
  const int64_t bytes = writer_->disk().least;
  // The run's memory is budgeted before these pages are taken, so there must be plenty.
  if (writer_->create() && streams && bytes > 16 * least_background_bytes && 2 * bytes < available_memory()) {
    allocation_ = std::async(std::launch::async, [writer = writer_] { writer->allocate(); });
  } else {
    writer_->allocate();
  }
}

void FileSink::start(const Store& store) {
  if (sampler_ && !adopt_range(store)) store.require(range_record);
}

void FileSink::write(const Box& box, int64_t offset, std::span<const float> samples) const {
  if (draft_ || form_.storage.type == PixelType::float32) {
    file().write(box, offset, samples);
  } else if (form_.meaning.rescale) {
    write_rounded(box, offset, samples);
  } else {
    for (const Run& run : runs_of(grid().size, box, {offset, offset + std::ssize(samples)})) {
      writer_->write_stored(run.in_grid,
                            stored_labels(samples.subspan(run.in_box - offset, run.count), form_.storage.type));
    }
  }
}

void FileSink::write_rounded(const Box& box, int64_t offset, std::span<const float> samples) const {
  if (const int64_t clipped = writer_->write(box, offset, samples); clipped > 0)
    ClipLog(*workspace_).add(box, {offset, offset + std::ssize(samples)}, clipped);
}

void FileSink::completed(std::vector<Box> boxes) {
  if (draft_ || writer_->disk().least < least_background_bytes) return;
  if (!packing_) packing_ = writer_->start_packing();
  if (!packing_) return;
  packing_->start([boxes = std::move(boxes), size = grid().size, width = bytes_of(form_.storage.type)] {
    RangeSet bytes;
    for (const Box& box : boxes) {
      for (const Run& run : runs_of(size, box, {0, samples_in(box)}))
        bytes.add({width * run.in_grid, width * (run.in_grid + run.count)});
    }
    return bytes;
  });
}

void FileSink::round_draft() {
  constexpr int64_t piece = mebibyte / 2, most_samples = 1 << 19;
  const int64_t count = grid().samples();
  int64_t stride = divide_up(count, most_samples);
  while (std::gcd(stride, grid().size[0] * grid().size[1]) != 1) ++stride;  // So that it meets every row and column.
  std::vector<float> samples(divide_up(count, stride));
  std::vector<Interval> extremes(divide_up(count, piece));
  each_piece(*draft_, count, piece, [&](int64_t offset, std::span<const float> values) {
    const auto [low, high] = std::ranges::minmax(values);
    extremes[offset / piece] = {low, high};
    for (int64_t at = round_up(offset, stride); at < offset + std::ssize(values); at += stride)
      samples[at / stride] = values[at - offset];
  });
  Interval all;
  for (const Interval& part : extremes) all.add(part.low), all.add(part.high);
  form_.meaning.rescale = rescale_for(robust_range(std::move(samples), all, form_.storage.type), form_.storage.type);
  open_writers();
  each_piece(*draft_, count, piece, [&](int64_t offset, std::span<const float> values) {
    write_rounded(planes_of(grid().size, {0, grid().size[2]}), offset, values);
  });
}

void FileSink::finish(Monitor& monitor, Findings& findings) {
  if (allocation_.valid()) allocation_.get();
  if (draft_) round_draft();
  writer_->finish(packing_.get());
  packing_.reset();
  open_writers();  // Closing a file reports a write that failed late.
  if (form_.meaning.rescale) report_range(monitor, findings);
}

void FileSink::report_range(Monitor& monitor, Findings& findings) const {
  constexpr double notable_share = 1e-3;
  const auto [slope, intercept] = *form_.meaning.rescale;
  const Interval ends = ends_of(form_.storage.type);
  const double low = slope * ends.low + intercept, high = slope * ends.high + intercept;
  const int64_t clipped = ClipLog(*workspace_).total(grid().size);
  findings.details["range"] = std::vector{low, high};
  findings.details["clipped_voxels"] = clipped;
  const std::string range = fmt::format("{:.6g},{:.6g}", low, high);
  monitor.note(
      fmt::format("Range: {} as {}, with {} clipped", range, name_of(form_.storage.type), counted(clipped, "voxel")));
  if (const double share = static_cast<double>(clipped) / static_cast<double>(grid().samples());
      share > notable_share) {
    monitor.warn(
        fmt::format("{:.3g}% of the voxels lie outside the range {}, and were clipped; to keep them, give a "
                    "wider --range",
                    100 * share, range));
  }
}

}  // namespace twinvox
