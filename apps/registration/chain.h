#pragma once

#include "apps/cli/command.h"
#include "io/transform/transform_files.h"
#include "registration/resample/warp.h"

namespace twinvox::cli {

/// The transforms that `resample` is given.
class ChainOptions {
 public:
  std::vector<Option> options();
  /// Refuses options that do not go together.
  void check(const Arguments& arguments) const;
  bool is_given() const { return !transform_.empty() || !chain_.empty(); }

  /// From the output to the input. There is one, or one for each volume of the input. Either end may be null.
  std::vector<registration::Warp> open(const FileSource* input, const FileSource* like, Job& job) const;

 private:
  Path transform_;
  std::vector<Path> chain_;
  std::vector<int64_t> inverted_;
  bool invert_ = false;
};

}  // namespace twinvox::cli
