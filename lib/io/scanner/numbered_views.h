#pragma once

#include "io/scanner/ini_file.h"
#include "io/scanner/recorded_scan.h"

// The TIFF files that lie beside a scanner's INI file.

namespace twinvox {

/// TIFF files whose names are `prefix` and a number of so many digits, or of any with 0. They are beside the scanner's
/// file. What the user gave as --path and --regexp comes first.
FileSeries numbered_tiffs(const ProjectionsRequest& request, std::string_view prefix, int64_t digits);

/// Refuses files that are not numbered one by one from `first`, or whose count is not in `counts`.
std::vector<StoredImage> open_numbered_views(const ProjectionsRequest& request, const FileSeries& files, int first,
                                             Range counts, Findings& findings);

/// Whether the images have the size that two keys give, if they do. Otherwise the user must have given their pixel
/// size.
bool has_recorded_size(const ProjectionsRequest& request, const Size3& size, const IniSection& section,
                       const char* columns, const char* rows);

}  // namespace twinvox
