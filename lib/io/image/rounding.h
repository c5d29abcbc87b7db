#pragma once

#include "core/interval.h"
#include "io/image/stored_image.h"

// Real values as uint8, uint16 or int16.

namespace twinvox {

/// The least and the greatest value of such a type.
Interval ends_of(PixelType type);

/// Makes the type's ends stand for those of `range`.
Rescale rescale_for(const Interval& range, PixelType type);

/// Stores the nearest integers, and returns how many values lay beyond the type's ends or were not finite.
int64_t round_values(std::span<const float> values, const Rescale& rescale, PixelType type, std::byte* stored);

/// A range of round numbers for an image of which these are a fair sample, and whose values reach to `extremes`. It
/// gives up the rarest values only where they would cost the others too many of the type's levels.
Interval robust_range(std::vector<float> samples, const Interval& extremes, PixelType type);
/// The same for samples that were computed apart from the image, and may miss its fine details.
Interval range_from_sample(std::vector<float> samples, PixelType type);

}  // namespace twinvox
