#pragma once

#include <utility>

#include "io/fsl/fsl_writer.h"
#include "run/job.h"

namespace twinvox {

/// Declares an image's files. `verify` reads a pair through its header, so only that gets the tolerance.
inline void add_image_outputs(std::vector<Output>& outputs, OutputType type, const std::string& base,
                              std::optional<Tolerance> tolerance = std::nullopt, std::string stand_in = {}) {
  for (const Path& path : type.files(base)) {
    outputs.push_back({path, std::exchange(tolerance, std::nullopt), std::exchange(stand_in, {})});
  }
}

}  // namespace twinvox
