#pragma once

#include "io/job/job.h"
#include "io/scanner/recorded_scan.h"

namespace twinvox {

/// Turns counts into the share of the beam that came through, pixel by pixel.
class FlatField {
 public:
  /// The planes of the darks are averaged, as are those of each of the scan's flats. Reads headers only, and adds the
  /// files to the job.
  FlatField(const RecordedScan& scan, const std::vector<Path>& darks, const Grid& detector, Job& job);

  /// Reads the images. `as_counts` is what the projections' own pixels go through.
  void load(const std::function<void(std::span<float>)>& as_counts);
  /// Pixels that do not respond to the beam, or are NaN, take their neighbours' values.
  void apply(int64_t view, Range rows, std::span<float> pixels) const;

 private:
  int64_t width_;
  std::vector<std::vector<StoredImage>> flats_;
  std::vector<StoredImage> darks_;
  std::vector<Exposure> exposures_;
  std::vector<float> dark_;
  std::vector<std::vector<float>> beams_;
};

}  // namespace twinvox
