#pragma once

#include "core/findings.h"
#include "ct/geometry/geometry.h"
#include "io/file/file.h"

// Tables of vectors (ct/geometry/vector_table.h) as files.

namespace twinvox {

/// A table of vectors, or RTK's XML. `is_parallel` says what the first three numbers of a table are, unless its first
/// line does.
ct::Geometry read_any_geometry(const Path& path, bool is_parallel, Findings& findings);

/// The table for a stack of projections on this grid. A cylindrical detector is an InputError.
std::string geometry_vectors(const ct::Geometry& geometry, const Grid& detector);

}  // namespace twinvox
