#pragma once

#include "core/findings.h"
#include "io/file/file.h"
#include "registration/resample/contours.h"

namespace twinvox {

/// A DICOM RT structure set (DICOM PS3.3, C.8.8.5 and C.8.8.6).
struct StructureSet {
  std::vector<registration::Structure> structures;  ///< With their closed contours, of which they may have none.
  std::vector<int64_t> numbers;
  std::string frame_of_reference;
};

/// Nothing for a file of another kind.
std::optional<StructureSet> read_structure_set(const Path& path);

}  // namespace twinvox
