#pragma once

#include <functional>
#include <span>
#include <string>

#include "backend/flat_field.h"
#include "core/grid.h"

namespace twinvox::ct {

/// Images of the open beam, or without the beam, from one file or array.
struct Frames {
  std::string name;
  Size3 size{};
  std::function<void(int64_t frame, Range rows, std::span<float>)> read;
};

/// Throws an InputError unless they have the size of the projections.
void check_frames(const Frames& frames, const Grid& detector);

/// Linear between the flats that were taken before and after each view. `flat_views` rise.
std::vector<Exposure> exposures_between(const std::vector<double>& flat_views, int64_t views);

/// Gives the field the mean of the darks, of which there may be none, and that of each group of flats.
void average_frames(const std::vector<std::vector<Frames>>& flats, const std::vector<Frames>& darks, FlatField& field);

}  // namespace twinvox::ct
