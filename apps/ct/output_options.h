#pragma once

#include "apps/cli/command.h"
#include "report/preview.h"

namespace twinvox::cli {

class OutputOptions {
 public:
  OptionGroup group();
  /// With its preview. `relative_l2` is how far the backends may differ.
  FileSink& open(Job& job, double relative_l2) const;
  const Path& path() const { return path_; }
  std::optional<Window> window() const;

 private:
  Path path_;
  std::optional<Path> preview_;
  std::vector<double> window_;
};

}  // namespace twinvox::cli
