#pragma once

#include <optional>

#include "io/file/file.h"
#include "registration/affine.h"

namespace twinvox {

/// Reads a linear transform, or a composite of them, in ITK's text format or in the binary .mat that ANTs writes.
/// Returns nothing for text of another kind.
std::optional<registration::Affine> read_itk_transform(const Path& path);

/// An Euler3DTransform if it is rigid, and an AffineTransform otherwise.
std::string itk_transform_text(const registration::Affine& transform, const Vec3& centre);

}  // namespace twinvox
