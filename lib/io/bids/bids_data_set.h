#pragma once

#include <vector>

#include "io/bids/bids_scans.h"

namespace twinvox {

/// In the order of their names. `subjects` may be empty, for all, and may leave out "sub-".
std::vector<BidsScan> find_diffusion_scans(const Path& data_set, const std::vector<std::string>& subjects);

/// Throws an InputError if the folder is a data set that this program did not make.
void check_derivatives_folder(const Path& folder);
/// Creates the folder, with the files that make it a BIDS derivative.
void describe_derivatives(const Path& folder);

}  // namespace twinvox
