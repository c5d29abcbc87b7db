#pragma once

#include "io/file/file.h"
#include "registration/metric/pyramid.h"

namespace twinvox {

/// Draws axial, coronal and sagittal slices through a position, with the fixed image in magenta and the moving one in
/// green: in the upper row under the transform `before`, and in the lower one under `after`.
void write_overlay(const Path& path, const registration::PyramidLevel& fixed, const registration::PyramidLevel& moving,
                   const Affine& before, const Affine& after, const Vec3& through);

}  // namespace twinvox
