#pragma once

#include "core/findings.h"
#include "io/image/image_stack.h"

namespace twinvox {

/// One or more volumes on one grid: an image file, or a folder that holds a DICOM series.
class VolumeSeries {
 public:
  /// Reads only headers.
  VolumeSeries(const Path& path, Findings& findings);

  std::string name() const { return path_.string(); }
  std::vector<Path> files() const;
  const Grid& grid() const { return grid_; }
  /// The header of the first file.
  const StoredImage& header() const { return stack_.images().front(); }
  bool is_rescaled() const { return stack_.is_rescaled(); }
  int64_t volumes() const { return header().frames; }

  /// If so, one process must call unpack(), and then the others use_unpacked(), before they read.
  bool is_packed() const;
  int64_t unpacked_bytes() const { return stack_.unpacked_bytes(); }
  void unpack(const Path& scratch) { stack_.unpack(scratch); }
  void use_unpacked(const Path& scratch) { stack_.use_unpacked(scratch); }

  void read(int64_t volume, std::span<float> values) const;
  void read_plane(int64_t volume, int64_t plane, std::span<double> values) const;

 private:
  VolumeSeries(const Path& path, const std::vector<StoredImage>& images);

  Path path_;
  Grid grid_;
  ImageStack stack_;
};

}  // namespace twinvox
