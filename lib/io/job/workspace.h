#pragma once

#include <filesystem>
#include <string>

namespace twinvox {

/// The folder in which a run keeps its files until all of them are whole.
class Workspace {
 public:
  explicit Workspace(std::filesystem::path folder) : folder_(std::move(folder)) {}

  const std::filesystem::path& folder() const { return folder_; }
  /// Where an output is written. It moves to its own path when the run succeeds.
  std::filesystem::path staged(const std::filesystem::path& output) const {
    return folder_ / "staged" / output.filename();
  }
  /// A file that lasts as long as the run, or its checkpoint.
  std::filesystem::path scratch(const std::string& name) const { return folder_ / "scratch" / name; }

 private:
  std::filesystem::path folder_;
};

}  // namespace twinvox
