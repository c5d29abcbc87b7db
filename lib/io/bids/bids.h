#pragma once

#include <optional>
#include <vector>

#include "dwi/acquisition/tables.h"
#include "dwi/pipeline/session.h"
#include "io/file/file.h"

// The files that dcm2niix writes beside an image, and the data sets that BIDS makes of them.

namespace twinvox {

/// The files of one extension, such as ".bval", that apply to an image, with the closest first: the one of the same
/// name, then those that it inherits if it lies in a BIDS data set.
std::vector<Path> companions_of(const Path& image, const std::string& extension);

/// What an image's sidecars say. Times are in seconds.
struct Sidecar {
  std::vector<Path> files;
  std::optional<PhaseDirection> direction;
  std::optional<double> readout, echo_spacing, estimated_readout, echo_time;
  std::optional<double> first_echo_time, second_echo_time;  ///< Of a phase difference.
  std::optional<int> slice_axis;
  std::optional<double> acquired_matrix, reconstructed_matrix;  ///< Along the phase-encoding axis.
  Path slice_timing;                                            ///< The file that has it.
  std::optional<double> frequency_mhz;
  std::vector<double> shim;
  std::string units, multipart;
  std::vector<std::string> image_type, field_identifiers, field_sources;
  std::optional<std::vector<std::string>> intended_for;  ///< An empty list says that it is meant for nothing.

  Protocol protocol() const;
};

Sidecar read_sidecars(const Path& image);

}  // namespace twinvox
