#pragma once

#include "ct/geometry/geometry.h"

// A geometry as a table of 12 numbers for each view, in the order of ASTRA's cone_vec or parallel3d_vec (van Aarle et
// al. 2016): the source or the rays' direction, the detector's middle, and the steps to the next column and row.

namespace twinvox::ct {

using VectorRow = std::array<double, 12>;

/// There must be a row. Errors call the table `name`.
Geometry geometry_of_vectors(std::span<const VectorRow> rows, bool is_parallel, const std::string& name);

/// For a stack of projections on this grid. A cylindrical detector is an InputError.
std::vector<VectorRow> vectors_of(const Geometry& geometry, const Grid& detector);

/// The methods expect the detector's normal to point to the source. If it does not, this reverses v and returns true;
/// the rays then stay the same on a grid with_mirrored_rows().
bool turn_to_source(Geometry& geometry);
inline Grid with_mirrored_rows(const Grid& detector) { return rotated(detector, {{{1, 0, 0}, {0, -1, 0}, {0, 0, 1}}}); }

}  // namespace twinvox::ct
