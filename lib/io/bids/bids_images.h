#pragma once

#include "io/bids/bids.h"

// The images of a BIDS subject that bear on its diffusion series.

namespace twinvox {

struct BidsImage {
  Path file;
  Path session;  ///< The folder above dwi/ or fmap/.
  Sidecar sidecar;
  std::string problem;  ///< Why its sidecars cannot be read.

  std::string stem() const;
  std::string suffix() const;
  /// The label after "key-" in its name, or nothing.
  std::string entity(std::string_view key) const;

  bool is_magnitude() const;
  /// A map that the scanner computed from a series, such as its trace image.
  bool is_derived() const;
  /// Whether its IntendedFor names the other.
  bool is_intended_for(const BidsImage& other) const;
  bool names_no_series() const { return !sidecar.intended_for && sidecar.field_identifiers.empty(); }
};

/// Its ses-* folders, after the subject's own.
std::vector<Path> sessions_of(const Path& subject);
std::vector<Path> folders_in(const Path& folder, const char* prefix);

/// In every session, by name: the series and single-band references in dwi/, and the measurements in fmap/.
std::vector<BidsImage> images_of(const Path& subject);

}  // namespace twinvox
