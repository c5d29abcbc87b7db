#pragma once

#include "dwi/acquisition/tables.h"
#include "io/file/file.h"

// The small text files that describe a diffusion series. Each may be saved in rows or in columns.

namespace twinvox {

struct ScanFiles {
  Path bvals, bvecs, acqp, index;
};

struct ScanTable {
  std::vector<Encoding> scans;
  std::vector<int64_t> rows;  ///< Of the phase-encoding table, from zero.
};

/// Rows of a direction and a readout time, which is zero for an image without distortion.
std::vector<Encoding> read_phase_encodings(const Path& path);

/// In these three, `series` names the image whose volumes the files must match.
std::vector<Encoding> read_b_values(const Path& path, int64_t volumes, const std::string& series);
/// Lowers the b-values of `scans` if the vectors' lengths carry the shells.
void read_directions(const Path& path, const std::string& series, std::vector<Encoding>& scans, Findings& findings);
ScanTable read_scans(const ScanFiles& files, int64_t volumes, const std::string& series, Findings& findings);

/// One row for each excitation, of slices counted from zero.
SliceGroups read_slspec(const Path& path, int64_t slices);
/// From SliceTiming in a BIDS sidecar, in the order of time.
SliceGroups read_sidecar_timing(const Path& path, int64_t slices);
/// Reorders groups by a file that lists their numbers in the order of time.
SliceGroups in_listed_order(const SliceGroups& groups, const Path& path);

}  // namespace twinvox
