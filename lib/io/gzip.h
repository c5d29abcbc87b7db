#pragma once

#include "io/file.h"

namespace twinvox {

/// Compresses `bytes` in blocks, side by side, each as a gzip member of its own. Returns the offset after them.
std::int64_t write_gzip_members(const File& file, std::int64_t offset, std::span<const std::byte> bytes);

}  // namespace twinvox
