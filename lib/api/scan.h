#pragma once

#include <twinvox/ct.h>

#include "api/call.h"
#include "ct/geometry/placed_volume.h"
#include "io/scanner/recorded_scan.h"

namespace twinvox::v1 {

inline constexpr double largest_number = 1e15;

struct Geometry::Values {
  ct::Geometry geometry;
  twinvox::Grid detector;
  std::optional<ct::PatientPosition> position;
  std::vector<std::string> warnings;  ///< Of its file, which each call repeats.
};

struct Scan::Values {
  Image projections;  ///< Or else the options name files.
  Hidden::ValuesOf<Options> options;
  std::optional<Geometry> geometry;  ///< For files, only in place of their own.
};

Geometry geometry_on(const twinvox::Grid& detector, ct::Geometry views);
ct::PatientPosition checked_position(PatientPosition position);
ct::Geometry checked_geometry(std::span<const View> views);
void note_dependence(Call& call, const ct::Geometry& geometry, const ct::VolumeSettings& volume);

/// What is left for the method itself.
Hidden::ValuesOf<Options> without_corrections(const Options& options);

/// With the corrections among `options` on top of the scan's own. Places `volume` on the grid.
ct::Scan& open_scan(Call& call, const Scan& scan, const Options& options, ct::Scan::Rows rows, const Grid& grid,
                    ct::VolumeSettings& volume);

// A build without the readers of scanners' files has refusals in place of these two.

/// Reads only headers, and sets `settings` to what the files imply.
const Source& open_scan_files(Call& call, const ProjectionsRequest& request, ct::ScanSettings& settings);
/// Whether a file says where a scan's images are and how they were taken, rather than being one of them.
bool describes_scan(const Path& path);

}  // namespace twinvox::v1
