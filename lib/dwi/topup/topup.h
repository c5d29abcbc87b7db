#pragma once

#include "dwi/acquisition/series.h"
#include "dwi/topup/field_levels.h"

namespace twinvox {

/// Throws an InputError unless topup can take so many volumes.
void check_topup_volumes(const SeriesSource& series);

/// Estimates the susceptibility field from b=0 volumes of different phase encodings (Andersson, Skare and Ashburner,
/// NeuroImage 2003, 20:870). The units are the levels, and then the result.
class Topup final : public Operation {
 public:
  using ResultSink = std::function<void(const FieldEstimate&, const FieldResult&)>;

  /// Messages call the phase encodings `table`.
  Topup(const SeriesSource& series, std::vector<Encoding> scans, std::string table, const TopupSettings& settings,
        ResultSink sink, Findings& findings);

  void preload() override;
  void compute(Range units, const Context& context) override;
  bool resume(const RangeSet& finished, const Store& store) override;

 private:
  int64_t levels() const { return std::ssize(settings_.levels); }
  void report(const FieldResult& result, Monitor& monitor) const;

  const SeriesSource& series_;
  std::string table_;
  TopupSettings settings_;
  ResultSink sink_;
  std::vector<float> samples_;
  EncodedVolumes volumes_;
  std::optional<std::string> wild_warning_;
  std::vector<int64_t> spoiled_;  ///< The volumes with slices that are dark beside the volume before.
};

}  // namespace twinvox
