#pragma once

#include <mutex>
#include <vector>

#include "core/page_buffer.h"
#include "ct/preprocess/settings.h"
#include "operation/source.h"

namespace twinvox::ct {

/// Views without dead, hot or stuck pixels, and without the stripes that would become rings. Each row is mended by
/// itself, so bands of rows give the same values as whole views.
///
/// The faults of a band are found when it is first wanted, from that band of every view. So the rows that nobody reads
/// cost nothing, and those that are read come from the disk once and then from the system's cache.
class MendedViews final : public Source {
 public:
  /// `views` must outlive this. If it `reads_whole_views` to give any rows, there are fewer bands.
  MendedViews(const Source& views, const FaultSearch& search, bool reads_whole_views);

  const Grid& grid() const override { return views_.grid(); }
  void read(int64_t view, Range rows, std::span<float> pixels) const override;
  int64_t scratch_bytes(int64_t rows) const override;

  /// The rows that are read to mend these.
  Range rows_behind(Range rows) const;
  /// On all threads.
  void find_faults(Range rows) const;
  /// An image for each of some equal sectors of the scan: what a pixel adds to those views, or NaN if it is of no use.
  /// It holds the rows whose faults have been found.
  const float* faults() const { return faults_.data(); }
  int64_t fault_sectors() const { return fault_sectors_; }

 private:
  struct Band {
    std::mutex mutex;
    bool is_searched = false;
  };

  Range bands_of(Range rows) const { return {rows.begin / band_rows_, divide_up(rows.end, band_rows_)}; }
  /// Unless it is done, or another thread is at it and the caller has no need to wait.
  void search_band(int64_t band, bool waits) const;

  const Source& views_;
  FaultSearch search_;
  int64_t band_rows_, fault_sectors_;
  PageBuffer faults_;
  mutable std::vector<Band> bands_;
};

}  // namespace twinvox::ct
