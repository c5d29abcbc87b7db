#pragma once

#include "io/image/stored_image.h"

// The readers behind inspect_image, one for each library.

namespace twinvox {

StoredImage inspect_metaimage(const Path& path);
StoredImage inspect_nrrd(const Path& path);
StoredImage inspect_png(const Path& path);
StoredImage inspect_dicom(const Path& path);
StoredImage inspect_nifti(const Path& path);
StoredImage inspect_tiff(const Path& path);

/// Decodes a zlib or gzip stream that starts at `offset`, leaving out its first `skip` bytes.
std::function<void(const ByteSink&)> inflater(const Path& path, int64_t offset, int64_t skip = 0);

}  // namespace twinvox
