#pragma once

#include "io/job/job.h"
#include "io/scanner/recorded_scan.h"

namespace twinvox {

/// A scan's flat and dark images, and the FlatField that their means make.
class FlatImages {
 public:
  /// Reads headers only, and adds the files to the job.
  FlatImages(const RecordedScan& scan, const Grid& detector, Job& job);

  /// `as_counts` is what the projections' own pixels go through.
  void load(const std::function<void(std::span<float>)>& as_counts);
  /// It holds images after load().
  const FlatField& field() const { return field_; }

 private:
  std::vector<std::vector<const ImageStack*>> flats_;
  std::vector<const ImageStack*> darks_;
  FlatField field_;
};

}  // namespace twinvox
