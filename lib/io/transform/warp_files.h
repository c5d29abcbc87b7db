#pragma once

#include "io/job/job.h"
#include "registration/resample/warp.h"

// Displacement fields as ITK, ANTs and 3D Slicer store them.

namespace twinvox {

/// Whether it has an image's extension.
bool names_field(const Path& path);

/// What comes before and from the dot of its extension, which may be that of .nii.gz.
std::pair<std::string, std::string> split_extension(const Path& path);

/// Throws an InputError for an image that is no such field, or whose components may mean something else.
registration::DisplacementField open_field(const Path& path, Job& job);

FileSink& field_sink(const Path& path, std::optional<Tolerance> tolerance, Job& job);

}  // namespace twinvox
