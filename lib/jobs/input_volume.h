#pragma once

#include <limits>

#include "io/image/image_stack.h"
#include "run/job.h"

namespace twinvox {

/// A 3-D image that a job reads whole.
class InputVolume {
 public:
  /// Reads the header, and adds the files to the outline. The role must differ among a job's volumes; only the
  /// default one is placed by its header.
  InputVolume(const Path& path, JobOutline& outline, std::string role = "volume");

  std::string name() const { return stack_.images().front().path.string(); }
  const Grid& grid() const { return stack_.grid(); }
  /// `of` completes the message, as in "the volume has".
  void require_size(const Size3& size, const char* of) const;
  /// Whether its voxels are within a tenth of their size of those of a grid of the same size.
  bool lies_on(const Grid& other) const;

  /// Unpacks it, and makes sure that every value is finite and no less than `least`. Returns the lowest.
  float check(const Workspace& workspace, float least = std::numeric_limits<float>::lowest());
  /// Once some process has called check().
  void read(const Workspace& workspace, std::span<float> voxels);

 private:
  ImageStack stack_;
  std::string role_;
};

}  // namespace twinvox
