#pragma once

#include "io/hdf5/hdf5_array.h"
#include "io/image/stored_image.h"

namespace twinvox {

/// A data set of (frame, row, column), or of one image.
class Hdf5Images {
 public:
  Hdf5Images(const std::shared_ptr<Hdf5Files>& files, const Hdf5Place& place);

  int64_t frames() const { return array_.frames(); }
  /// Some of the frames, at least one, in rising order. Those that lie plainly in a file are read without the library.
  /// Chunks are decoded when they are first read, and side by side unless they need one of its plug-ins.
  StoredImage image_of(const std::vector<int64_t>& frames) const;
  StoredImage all() const;

 private:
  std::shared_ptr<Hdf5Files> files_;
  Hdf5Array array_;
  StoredImage layout_;
};

}  // namespace twinvox
