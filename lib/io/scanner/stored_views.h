#pragma once

#include "io/job/job.h"
#include "io/scanner/flat_images.h"
#include "io/scanner/recorded_scan.h"
#include "io/scanner/scanner_images.h"

namespace twinvox {

/// The pixels of a scan's files, placed on the detector. With a flat field, NaN marks one without a reading.
class StoredViews final : public Source {
 public:
  /// Reads headers only, and adds its files and findings to the job.
  StoredViews(const ProjectionsRequest& request, Job& job);

  const Grid& grid() const override { return grid_; }
  void read(int64_t view, Range rows, std::span<float> pixels) const override;
  int64_t scratch_bytes(int64_t /*rows*/) const override { return ImageStack::scratch_bytes / 16; }

  std::string name() const override;
  std::string name_at(int64_t view) const override;

  /// The request's settings, with what the scanner implies for those that were left open.
  const ct::ScanSettings& settings() const { return settings_; }
  const RecordedScan& recorded() const { return scan_; }
  /// What was added to the origin unasked.
  const Vec3& centring() const { return centring_; }
  const std::string& implied_options() const { return implied_options_; }

 private:
  void place(const ProjectionsRequest& request, Findings& findings);
  void complete_geometry(const ProjectionsRequest& request, Findings& findings);
  void complete_settings(Findings& findings);
  ct::StoredValues values() const;
  bool holds_reals() const;
  void as_counts(std::span<float> pixels) const;

  RecordedScan scan_;
  Grid grid_;
  Vec3 centring_;
  int component_;
  Scanner scanner_;
  ct::ScanSettings settings_;
  std::optional<FlatImages> flat_images_;
  std::string implied_options_;
};

}  // namespace twinvox
