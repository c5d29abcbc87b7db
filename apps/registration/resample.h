#pragma once

#include "apps/cli/command.h"
#include "options/registration_options.h"

namespace twinvox::cli {

/// The moving image on another grid. It is float32, but for the nearest neighbours of integers.
struct ResampledOutput : InterpolationOptions {
  Path path;

  /// `padding` is the input's, and `relative_l2` how far the backends may differ.
  registration::ResampledSeries open(const FileSource& input, std::optional<float> padding, double relative_l2,
                                     Job& job) const;
};

/// --series, for a command that reads two images.
class SeriesOption {
 public:
  Option option();
  /// What to take from each; empty for one that is not meant.
  std::array<std::string, 2> of(const std::array<Path, 2>& images) const;

 private:
  std::string names_;
};

}  // namespace twinvox::cli
