#pragma once

#include "io/bids/bids.h"

namespace twinvox {

/// An image of a BIDS subject that bears on its diffusion series.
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

/// Diffusion series of one session that are corrected together, and the images that measure their field.
struct BidsScan {
  std::string name;  ///< The entities that the series share, such as sub-01_ses-1.
  Path folder;       ///< Of the series, from the top of the data set.
  std::vector<Path> series, for_field;
  Path field_map;              ///< Of gradient echoes, if no reversed image gives the field.
  bool has_magnitude = false;  ///< Without one, that map is a field that only its header places.
  Path anatomy;
  bool may_have_field = false;
  std::vector<std::string> warnings;  ///< Of what the data set offers, and is left unused.
  std::string problem;                ///< Why it cannot be corrected.
};

/// `images` are the whole subject's, since a field may have been measured in another session. Throws an InputError if a
/// file of this session cannot be read.
std::vector<BidsScan> scans_in(const Path& session, const std::vector<BidsImage>& images);

/// In the order of their names. `subjects` may be empty, for all, and may leave out "sub-". Unless it is
/// empty, `anatomy` is the suffix of an image that each scan needs.
std::vector<BidsScan> find_diffusion_scans(const Path& data_set, const std::vector<std::string>& subjects,
                                           const std::string& anatomy = {});

/// Throws an InputError if the folder is a data set that this program did not make.
void check_derivatives_folder(const Path& folder);
/// Creates the folder, with the files that make it a BIDS derivative.
void describe_derivatives(const Path& folder);

}  // namespace twinvox
