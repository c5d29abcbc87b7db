#pragma once

#include <vector>

#include "io/file.h"

namespace twinvox {

/// The diffusion series of one session that share a matrix, followed by the reversed b=0 series that are meant for
/// them.
struct BidsSession {
  std::string name;  ///< The entities that the series share, such as sub-01_ses-1.
  Path folder;       ///< Of the series, from the top of the data set.
  std::vector<Path> series;
  std::string problem;  ///< What is wrong with a file that could not be read.
};

/// In the order of their names. `subjects` may be empty, for all, and may leave out "sub-".
std::vector<BidsSession> find_diffusion_sessions(const Path& data_set, const std::vector<std::string>& subjects);

/// Throws an InputError if the folder is a data set that this program did not make.
void check_derivatives_folder(const Path& folder);
/// Creates the folder, with the files that make it a BIDS derivative.
void describe_derivatives(const Path& folder);

}  // namespace twinvox
