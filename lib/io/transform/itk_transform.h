#pragma once

#include <optional>

#include "core/affine.h"
#include "io/file/file.h"

namespace twinvox {

/// Reads a linear transform, or a composite of them, in ITK's text format or in the binary .mat that ANTs writes.
/// Returns nothing for text of another kind.
std::optional<Affine> read_itk_transform(const Path& path);

/// An Euler3DTransform if it is rigid, and an AffineTransform otherwise.
std::string itk_transform_text(const Affine& transform, const Vec3& centre);

}  // namespace twinvox
