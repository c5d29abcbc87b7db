#pragma once

#include "io/file/file.h"

// A gzip stream can be decoded only from its start, since it repeats what came up to 32 KiB before. So each thread
// guesses: it starts at a block in the middle, as if zeros came before. In noisy images its errors die out. The true
// decoder runs on into that part until both have the same state, and takes the rest from there.

namespace twinvox {

/// As inflater() of a whole gzip file, on all threads. Each thread takes `part_bytes` of the file at a time, and holds
/// up to 12 MiB of what that decodes to.
std::function<void(const ByteSink&)> parallel_inflater(const Path& path, std::int64_t skip,
                                                       std::int64_t part_bytes = 4 << 20);

}  // namespace twinvox
