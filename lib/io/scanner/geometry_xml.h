#pragma once

#include "core/findings.h"
#include "ct/geometry/geometry.h"
#include "io/file/file.h"

namespace twinvox {

/// Reads RTK's geometry file, versions 2 and 3. What it holds to no effect is a warning or, if it looks like a slip, an
/// InputError.
ct::Geometry read_geometry(const Path& path, Findings& findings);
/// For a file that twinvox wrote.
ct::Geometry read_geometry(const Path& path);

/// Whether an output's name asks for XML.
bool is_named_xml(const Path& path);
/// Whether it starts as XML does.
bool is_xml(const Path& path);
/// The first characters of an XML file, in lower case. Any other file is an InputError, however large it is.
std::string start_of_xml(const Path& path);

/// The text of a version 3 file, as RTK lays it out.
std::string geometry_xml(const ct::Geometry& geometry);

}  // namespace twinvox
