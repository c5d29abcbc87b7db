#pragma once

#include "core/affine.h"
#include "io/job/image_files.h"

namespace twinvox {

/// The two images that a transform joins. A FLIRT matrix means nothing without them.
struct TransformEnds {
  const FileSource* fixed = nullptr;
  const FileSource* moving = nullptr;
};

/// Reads an ITK transform or a FLIRT matrix, whatever the file's name. A singular one is an InputError.
Affine read_transform(const Path& path, const TransformEnds& ends);

/// An Euler3DTransform if it is rigid, and an AffineTransform otherwise.
std::string itk_transform_text(const Affine& transform, const Vec3& centre);

/// FLIRT's matrix leads the other way: from the moving image to the fixed one, each in FSL's frame.
std::string flirt_text(const Affine& transform, const TransformEnds& ends);

/// The file of one volume of a series: name_0007.tfm for name.tfm. A single volume has no number.
Path numbered_for_volume(const Path& path, int64_t volume, int64_t volumes);

}  // namespace twinvox
