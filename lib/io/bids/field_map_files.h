#pragma once

#include "dwi/fieldmap/field_map.h"
#include "io/bids/bids.h"

namespace twinvox {

/// A gradient-echo field map, as BIDS or dcm2niix names its images.
struct FieldMapFiles {
  /// What is empty is taken from the files beside `image`, and from their sidecars. Reads only headers, and throws an
  /// InputError for what is missing or wrong.
  static FieldMapFiles open(const std::string& image, std::string second = {}, std::string magnitude = {},
                            const std::string& mask = {}, FieldMapSettings settings = {});

  FieldMap map;
  std::vector<Path> files;
  std::vector<double> shim;

  /// Warns if the scanner shimmed again between the map and a series.
  void compare_shims(const std::vector<double>& of_series, const std::string& series, Findings& findings) const;
};

}  // namespace twinvox
