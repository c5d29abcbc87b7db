#pragma once

#include "dwi/acquisition.h"
#include "io/bids.h"
#include "io/fsl_image.h"
#include "run/job.h"

namespace twinvox {

struct SessionFiles {
  std::vector<std::string> series;
  /// One of each for each series, or none if the sidecars are to say.
  std::vector<PhaseDirection> directions;
  std::vector<double> readouts;
};

struct AcquiredSeries {
  FslImage image;
  PhaseDirection direction;
  std::vector<Encoding> scans;
  SliceGroups slice_groups;  ///< Empty if they are not known.
  std::optional<double> echo_time;
  /// Whether it is corrected and written. A series without weighted volumes to speak of only serves the field.
  bool is_kept = false;

  /// Its first b=0 volume, with up to two that follow at once.
  Range leading_unweighted() const;
  bool is_encoded_like(const AcquiredSeries& other) const;
};

/// The series of one visit to the scanner, as their headers and the files beside them describe them.
class DwiSession {
 public:
  explicit DwiSession(const SessionFiles& files);

  /// Has the files that were read, and says what was inferred from them.
  const JobOutline& outline() const { return outline_; }

  /// The kept ones come first, in the order given.
  const std::vector<AcquiredSeries>& series() const { return series_; }
  /// The kept series whose first b=0 volume fixes where the head lies.
  size_t reference() const { return reference_; }
  const FslHeader& header() const { return series_.front().image.header(); }
  /// Of the kept series, joined.
  std::vector<Encoding> scans() const;
  /// Where a kept series starts among them.
  int64_t first_volume_of(size_t series) const;
  /// Empty unless all kept series are known to share them.
  const SliceGroups& slice_groups() const { return slice_groups_; }
  bool has_field() const { return has_field_; }

 private:
  void choose_kept();
  void compare_series(Findings& findings);

  JobOutline outline_;
  std::vector<AcquiredSeries> series_;
  size_t reference_ = 0;
  SliceGroups slice_groups_;
  bool has_field_ = false;
};

}  // namespace twinvox
