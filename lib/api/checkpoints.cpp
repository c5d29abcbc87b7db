#include "api/checkpoints.h"

#include <sys/file.h>

#include "core/text.h"
#include "io/file/checksum.h"

namespace twinvox::v1 {
namespace {

constexpr int64_t checkpoint_version = 1;
constexpr const char* progress_record = "call";

std::string band_record(int64_t band) { return fmt::format("band-{}", band); }

File locked_file_in(const Workspace& workspace) {
  std::error_code error;
  create_directories(workspace.scratch(""), error);
  if (error)
    refuse("cannot make {} for checkpoints: {}. Choose another folder", workspace.folder().string(), error.message());
  File lock = File::open_to_write(workspace.folder() / "lock");
  if (flock(lock.descriptor(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
    refuse("another call is computing the same in {}; wait for it, or choose another folder",
           workspace.folder().string());
  return lock;
}

}  // namespace

Checkpoints::Checkpoints(const Path& parent, const std::string& operation, std::string identity, OutputSink* output)
    : identity_(std::move(identity)),
      workspace_(absolute(parent) /
                 fmt::format("{}-{:08x}.checkpoint", operation, checksum_of(std::as_bytes(std::span(identity_))))),
      lock_(locked_file_in(workspace_)),
      output_(output),
      collector_([this](const Box& band, std::span<const float> samples) {
        Record record;
        record.put("box", band);
        record.put("samples", samples);
        store_.save(band_record(bands_), record);
        ++bands_;
      }) {}

bool Checkpoints::restore(const Record& progress, const RangeSet& finished, Operation& operation) {
  std::string identity;
  int64_t bands = 0, units = 0;
  progress.get("identity", identity);
  progress.get("bands", bands);
  progress.get("units", units);
  if (identity != identity_ || units != operation.outline().units || !operation.resume(finished, store_)) return false;
  for (int64_t number = 0; number < bands; ++number) {
    const std::optional<Record> band = store_.load(band_record(number));
    if (!band) return false;
    Box box;
    std::vector<float> samples;
    band->get("box", box);
    band->get("samples", samples);
    output_->write(box, 0, samples);
  }
  bands_ = bands;
  return true;
}

RangeSet Checkpoints::load(Operation& operation, Monitor& monitor) {
  RangeSet finished;
  if (const std::optional<Record> progress = store_.load(progress_record)) {
    int64_t version = 0;
    std::vector<Range> ranges;
    std::string warnings;
    progress->get("format_version", version);
    if (version > checkpoint_version)
      refuse("{} was made by a newer twinvox; resume with that one, or delete the folder",
             workspace_.folder().string());
    progress->get("finished", ranges);
    progress->get("warnings", warnings);
    for (const Range range : ranges) finished.add(range);
    if (restore(*progress, finished, operation)) {
      monitor.note(fmt::format("Resuming with {:.0f}% done", 100.0 * static_cast<double>(finished.count()) /
                                                                 static_cast<double>(operation.outline().units)));
      for (const std::string_view warning : words(warnings, "\n")) monitor.warn(std::string(warning));
    } else {
      monitor.warn(fmt::format("starting over instead of resuming from {}: its files are incomplete or damaged",
                               workspace_.folder().string()));
      finished = {};
    }
  }
  if (finished.count() == 0) {
    remove_all(workspace_.scratch(""));
    create_directories(workspace_.scratch(""));
  }
  // Where each unit needs the one before it, only the last writes the output, and that one is never saved.
  if (output_ != nullptr && operation.outline().share_granule > 0) output_->copy_to(&collector_);
  units_ = operation.outline().units;
  return finished;
}

void Checkpoints::save(const RangeSet& finished, std::span<const std::string> warnings) {
  if (finished.count() == units_) return;
  const int64_t bands = bands_;
  const std::string lines = fmt::format("{}", fmt::join(warnings, "\n"));
  Record progress;
  progress.put("format_version", checkpoint_version);
  progress.put("identity", identity_);
  progress.put("units", units_);
  progress.put("finished", finished.ranges());
  progress.put("bands", bands);
  progress.put("warnings", lines);
  store_.save(progress_record, progress);
}

void Checkpoints::remove() const {
  std::error_code ignored;  // The result is whole, whatever is left here.
  remove_all(workspace_.folder(), ignored);
}

}  // namespace twinvox::v1
