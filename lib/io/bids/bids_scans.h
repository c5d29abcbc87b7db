#pragma once

#include "io/bids/bids_images.h"

namespace twinvox {

/// Diffusion series of one session that are corrected together, and the images that measure their field.
struct BidsScan {
  std::string name;  ///< The entities that the series share, such as sub-01_ses-1.
  Path folder;       ///< Of the series, from the top of the data set.
  std::vector<Path> series, for_field;
  bool may_have_field = false;
  std::vector<std::string> warnings;  ///< Of what the data set offers, and is left unused.
  std::string problem;                ///< Why it cannot be corrected.
};

/// `images` are the whole subject's, since a field may have been measured in another session. Throws an InputError if a
/// file of this session cannot be read.
std::vector<BidsScan> scans_in(const Path& session, const std::vector<BidsImage>& images);

}  // namespace twinvox
