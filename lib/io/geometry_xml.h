#pragma once

#include "ct/geometry.h"
#include "io/file.h"

namespace twinvox {

/// Reads RTK's geometry file, versions 2 and 3.
ct::Geometry read_geometry(const Path& path);

/// The text of a version 3 file, as RTK lays it out.
std::string geometry_xml(const ct::Geometry& geometry);

}  // namespace twinvox
