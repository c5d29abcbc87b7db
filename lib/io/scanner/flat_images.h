#pragma once

#include "ct/preprocess/flat_frames.h"
#include "io/job/job.h"
#include "io/scanner/recorded_scan.h"

namespace twinvox {

/// A scan's flat and dark images, and the FlatField that their means make.
class FlatImages {
 public:
  /// Reads headers only, and adds the files to the job. `as_counts` is what the projections' own pixels go through.
  FlatImages(const RecordedScan& scan, const Grid& detector, const std::function<void(std::span<float>)>& as_counts,
             Job& job);

  /// It holds images once the job has started.
  const FlatField& field() const { return field_; }

 private:
  std::vector<std::vector<ct::Frames>> flats_;
  std::vector<ct::Frames> darks_;
  FlatField field_;
};

}  // namespace twinvox
