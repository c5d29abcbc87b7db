#pragma once

#include "io/scanner/stored_views.h"

// What `twinvox info` says. Each adds its lines to the findings, and reads no pixels.

namespace twinvox {

/// Whether it is a scanner's own file that finds its images.
bool is_scan_file(const Path& path);
/// Those in a folder, by name. Files that only others link to, or that describe slices, are left out.
std::vector<Path> scan_files_in(const Path& folder);

void describe_scan(const StoredViews& files, const ct::Scan& scan, Findings& findings);
/// An image or a geometry.
void describe_file(const Path& path, Findings& findings);
/// The DICOM series in it, or else its images.
void describe_folder(const Path& folder, Findings& findings);

}  // namespace twinvox
