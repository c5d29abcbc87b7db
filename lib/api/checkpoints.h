#pragma once

#include "api/arrays.h"
#include "io/job/file_store.h"

namespace twinvox::v1 {

/// The folder in which one call keeps its finished work. docs/files.md gives the format.
class Checkpoints {
 public:
  /// `identity` describes all that the result depends on. `output` may be null.
  Checkpoints(const Path& parent, const std::string& operation, std::string identity, OutputSink* output);

  Store& store() { return store_; }
  /// What an earlier call has finished, which this puts into the output again. Repeats that call's warnings.
  RangeSet load(Operation& operation, Monitor& monitor);
  void save(const RangeSet& finished, std::span<const std::string> warnings);
  /// Once the call has succeeded.
  void remove() const;

 private:
  bool restore(const Record& progress, const RangeSet& finished, Operation& operation);

  std::string identity_;
  Workspace workspace_;
  File lock_;
  FileStore store_{workspace_, 0};
  OutputSink* output_;
  int64_t units_ = 0;
  std::atomic<int64_t> bands_ = 0;
  BandCollector collector_;
};

}  // namespace twinvox::v1
