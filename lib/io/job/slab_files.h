#pragma once

#include <fmt/format.h>

#include "ct/fdk/fdk.h"
#include "io/file/slice_files.h"

namespace twinvox {

using ct::SlabChoice;

inline Path slab_file(const Path& output, const SlabChoice& slab) {
  return fmt::format("{}.slab-{}-of-{}.mha", anchor_of(output).string(), slab.number, slab.count);
}

}  // namespace twinvox
