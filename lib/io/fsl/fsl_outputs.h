#pragma once

#include <utility>

#include "io/fsl/fsl_writer.h"
#include "io/job/job.h"

namespace twinvox {

/// `verify` compares a fitted field by the displacements of some voxels, in mm.
inline constexpr const char* displacements_stand_in = "displacements.txt";
inline constexpr Tolerance displacement_tolerance{.rms = 0.01};

/// Declares an image's files. `verify` reads a pair through its header, so only that gets the tolerance.
inline void add_image_outputs(std::vector<Output>& outputs, OutputType type, const std::string& base,
                              std::optional<Tolerance> tolerance = std::nullopt, std::string stand_in = {}) {
  for (const Path& path : type.files(base)) {
    outputs.push_back({path, std::exchange(tolerance, std::nullopt), std::exchange(stand_in, {})});
  }
}

}  // namespace twinvox
