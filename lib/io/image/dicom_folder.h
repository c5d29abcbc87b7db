#pragma once

#include "io/image/stored_image.h"

namespace twinvox {

/// Slices in order along their normal, or one file that holds them all.
using DicomSeries = std::vector<StoredImage>;

/// In the order of their numbers, and without localizers. There is at least one.
std::vector<DicomSeries> series_in(const Path& folder, Findings& findings);

/// The number, description and slice count of each. The UID stands in for a number that is missing or shared.
std::string list_of(const std::vector<DicomSeries>& all);

/// The series that has this number or UID or, if that is empty, the only one.
DicomSeries slices_in(const Path& folder, const std::string& wanted, Findings& findings);

/// The slices of a tilted gantry make a sheared grid.
Grid grid_of_slices(const std::string& folder, const std::vector<StoredImage>& slices);

}  // namespace twinvox
