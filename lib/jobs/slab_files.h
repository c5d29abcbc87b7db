#pragma once

#include <fmt/core.h>

#include "io/file/file.h"

namespace twinvox {

/// One of `count` slabs of a volume, from 1. Number 0 stands for joining them, and a count of 0 for no slabs at all.
struct SlabChoice {
  std::int64_t number = 0, count = 0;
};

inline Path slab_file(const Path& output, const SlabChoice& slab) {
  return fmt::format("{}.slab-{}-of-{}.mha", output.string(), slab.number, slab.count);
}

}  // namespace twinvox
