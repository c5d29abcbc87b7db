#pragma once

#include <map>

#include "io/image/stored_image.h"

namespace twinvox {

enum class Scanner { none, varian_obi, varian_xim, elekta };

/// Whose format a file's extension names.
Scanner scanner_of(const Path& image);

/// The header of an .hnd, .xim or .his file.
StoredImage inspect_scanner_image(const Path& path);

/// A TrueBeam saves such frames before and after a scan.
bool is_empty_frame(const Path& path);

double hnd_gantry_angle(const Path& path);

/// The numbers that an .xim file records and does not mark as undefined. Lengths are in cm.
struct XimProperties {
  Path path;
  std::map<std::string, double> numbers;

  double required(const std::string& name) const;
  double or_zero(const std::string& name) const { return numbers.contains(name) ? numbers.at(name) : 0; }
};
XimProperties xim_properties(const Path& path);

}  // namespace twinvox
