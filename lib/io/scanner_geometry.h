#pragma once

#include "core/findings.h"
#include "ct/geometry.h"
#include "io/file_series.h"

namespace twinvox {

/// What a Nikon .xtekct file says about its scan.
struct NikonScan {
  FileSeries files;
  ct::Geometry geometry;
  Vec3 spacing;
  double white_level = 0;
};

bool is_nikon_scan(const Path& path);
NikonScan read_nikon_scan(const Path& path, Findings& findings);

/// Reads RTK's geometry, Elekta's _Frames.xml, or Varian's scan XML, whose angles are in the images.
ct::Geometry read_scan_geometry(const Path& path, const std::vector<StoredImage>& images);

}  // namespace twinvox
