#pragma once

#include "io/image_stack.h"
#include "run/job.h"

namespace twinvox {

/// Turns counts into the share of the beam that came through, pixel by pixel.
class FlatField {
 public:
  /// Each list names files whose planes are averaged. Reads headers only, and adds the files to the outline.
  FlatField(const std::vector<Path>& flats, const std::vector<Path>& darks, const Grid& detector, JobOutline& outline);

  /// Reads the images, once. `as_counts` is what the projections' own pixels go through.
  void load(const std::function<void(std::span<float>)>& as_counts);
  /// Pixels that do not respond to the beam take their neighbours' values.
  void apply(Range rows, std::span<float> pixels) const;

 private:
  int64_t width_;
  std::vector<StoredImage> flats_, darks_;
  std::vector<float> dark_, gain_;
};

}  // namespace twinvox
