#pragma once

#include "io/file/file.h"

namespace twinvox {

/// The folder in which a run keeps its files until all of them are whole.
class Workspace {
 public:
  explicit Workspace(Path folder) : folder_(std::move(folder)) {}

  const Path& folder() const { return folder_; }
  /// Where an output is written. It moves to its own path when the run succeeds.
  Path staged(const Path& output) const { return folder_ / "staged" / output.filename(); }
  /// A file that lasts as long as the run, or its checkpoint.
  Path scratch(const std::string& name) const { return folder_ / "scratch" / name; }

 private:
  Path folder_;
};

}  // namespace twinvox
