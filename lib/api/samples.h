#pragma once

#include "api/values.h"

namespace twinvox::v1 {

/// Converts whole rows of an array on the host, which may run on into later planes and volumes. Labels become the 32
/// bits of an integer.
void read_rows(const Hidden::ValuesOf<Image>& image, int64_t first_row, bool as_labels, std::span<float> samples);

/// From the lowest address of an array's samples to the highest.
std::span<const std::byte> memory_of(const Hidden::ValuesOf<Image>& image);

}  // namespace twinvox::v1
