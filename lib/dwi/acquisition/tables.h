#pragma once

#include <optional>

#include "core/findings.h"
#include "dwi/acquisition/acquisition.h"

// What the numbers that describe a series mean, whether they come from files or from arrays. Messages call a table
// `name`.

namespace twinvox {

/// Along the axes of the stored image.
struct PhaseDirection {
  int axis = 1;
  int sign = 0;  ///< Zero if the scanner did not record it.
};

/// From "j-" and the like.
std::optional<PhaseDirection> parse_phase_direction(std::string_view text);
std::string to_text(PhaseDirection direction);
/// `is_reversed` says that the stored first axis runs against that of FSL's frame.
void set_phase_encoding(PhaseDirection direction, double readout, bool is_reversed, std::span<Encoding> scans);

std::vector<Encoding> scans_at(std::span<const double> b_values, const std::string& name);
/// Takes a vector for each scan. Lowers the b-values if the vectors' lengths carry the shells.
void set_gradients(std::span<const Vec3> vectors, const std::string& name, std::span<Encoding> scans,
                   Findings& findings);

/// In the order of time.
SliceGroups groups_by_time(std::span<const double> slice_times);
/// `removed` is -1 or 1 if the bottom or the top slice was cut off after the acquisition.
SliceGroups multiband_groups(int64_t slices, int64_t factor, int64_t removed);

}  // namespace twinvox
