#pragma once

#include <memory>
#include <optional>

#include "core/findings.h"
#include "dwi/acquisition/acquisition.h"
#include "dwi/acquisition/series.h"

namespace twinvox {

/// What a sidecar says of how a series was recorded.
struct Protocol {
  // These must be alike in series that are taken to show one head in one field.
  std::optional<double> echo_time, frequency_mhz;  ///< The first is in seconds.
  std::vector<double> shim;

  std::optional<int> slice_axis;
  double zero_filling = 1;  ///< The reconstructed matrix over the acquired one.
};

/// Zero-filling correlates the noise of neighbouring voxels, and widens the ringing.
void warn_of_zero_filling(const Protocol& protocol, const std::string& name, Findings& findings);

struct AcquiredSeries {
  std::shared_ptr<const SeriesSource> image;
  std::string stem, direction;  ///< For messages: its name without an extension, and its phase encoding, such as "j-".
  std::vector<Encoding> scans;  ///< Their phase encoding is along the session's grid.
  SliceGroups slice_groups;     ///< Empty if they are not known.
  Protocol protocol;
  bool has_b_values = true;
  /// Whether it is corrected and written. A series without weighted volumes to speak of only serves the field.
  bool is_kept = false;
  std::optional<Pose> from_session;  ///< To its own grid, if that is another than the session's.
  /// How its sidecar says that it differs from the series that it is compared with, such as "shim"; or empty.
  std::string unlike;

  std::optional<int64_t> first_unweighted() const;
  bool is_encoded_like(const AcquiredSeries& other) const { return is_encoded_alike(scans[0], other.scans[0]); }
};

enum class FieldOrigin {
  none,
  given,
  all_series,
  /// The series that are not kept, which have two phase encodings themselves. Their contrast may be another, and would
  /// bend the field if they were compared with the kept ones.
  own_pair,
};

/// The series of one visit to the scanner, as their headers and the files beside them describe them.
class DwiSession {
 public:
  /// The last `field_only` series serve the field alone. `findings` are those of whatever read the series.
  DwiSession(std::vector<AcquiredSeries> series, size_t field_only, bool is_field_given, Findings findings);

  /// What was inferred.
  const Findings& findings() const { return findings_; }

  /// The kept ones come first, in the order given.
  const std::vector<AcquiredSeries>& series() const { return series_; }
  /// The kept series whose first b=0 volume fixes where the head lies.
  size_t reference() const { return reference_; }
  /// The one whose grid the result has.
  const SeriesSource& first() const { return *series_.front().image; }
  const CentredGrid& grid() const { return first().grid(); }
  /// Of the kept series, joined.
  std::vector<Encoding> scans() const;
  /// Where a kept series starts among them.
  int64_t first_volume_of(size_t series) const;
  /// Empty unless all kept series are known to share them.
  const SliceGroups& slice_groups() const { return slice_groups_; }
  FieldOrigin field_origin() const { return field_origin_; }
  bool has_field() const { return field_origin_ != FieldOrigin::none; }
  bool fits_field() const { return has_field() && field_origin_ != FieldOrigin::given; }

 private:
  void choose_kept(size_t field_only);
  void place_series();
  void choose_field_origin(bool is_given);
  void compare_series();

  Findings findings_;
  std::vector<AcquiredSeries> series_;
  size_t reference_ = 0;
  SliceGroups slice_groups_;
  FieldOrigin field_origin_ = FieldOrigin::none;
};

}  // namespace twinvox
