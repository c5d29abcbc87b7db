#pragma once

#include "dwi/series_operations.h"

namespace twinvox {

/// One of two series that were recorded with opposite phase encodings, and have been corrected.
struct SeriesOfPair {
  const SeriesSource* image = nullptr;
  std::vector<Encoding> scans;
  /// For each run in it: how many of its first volumes have a partner in the other's run, and how many it has.
  std::vector<std::array<int64_t, 2>> runs;
  std::string runs_name;
};

/// Averages the partners, and gives one series. It runs on the host.
class AveragePairs final : public Operation {
 public:
  /// With `keeps_single`, a run's volumes without a partner follow its pairs.
  AveragePairs(std::array<SeriesOfPair, 2> series, bool keeps_single, ImageSink sink, Findings& findings);

  /// Of the result.
  const std::vector<Encoding>& scans() const { return scans_; }
  void compute(Range units, const Context& context) override;

 private:
  void add(std::array<int64_t, 2> volumes);

  std::array<SeriesOfPair, 2> series_;
  std::vector<std::array<int64_t, 2>> sources_;  ///< For each volume of the result, one of each series, or -1.
  std::vector<Encoding> scans_;
  ImageSink sink_;
};

}  // namespace twinvox
