#pragma once

#include "core/range.h"
#include "io/file/file.h"

namespace twinvox {

/// gzip's CRC-32. `so_far` is that of the bytes before these.
std::uint32_t checksum_of(std::span<const std::byte> bytes, std::uint32_t so_far = 0);

/// A checksum of some stretches of a file, or of all of it. A file that is missing or too short is an InputError.
std::uint32_t checksum_of(const Path& file, std::span<const Range> stretches, std::uint32_t so_far = 0);
std::uint32_t checksum_of(const Path& file, std::uint32_t so_far = 0);

}  // namespace twinvox
