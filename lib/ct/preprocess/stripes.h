#pragma once

#include <cstdint>
#include <span>
#include <vector>

// It follows no one published method: a stripe is what stands out from a running median along its row.

namespace twinvox::ct {

/// The line is mirrored at its ends.
std::vector<float> running_median(std::span<const float> line, int64_t reach);

/// What stands out from a running median, which follows steps but not stripes up to `widest`.
std::vector<float> stripes_in(std::span<const float> line, int64_t widest);

/// The median of each column of some lines of one length.
std::vector<float> median_line(std::span<const std::vector<float>> lines);

}  // namespace twinvox::ct
