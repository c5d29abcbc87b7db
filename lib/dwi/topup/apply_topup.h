#pragma once

#include "core/page_buffer.h"
#include "dwi/acquisition/given_field.h"
#include "dwi/eddy/results.h"
#include "dwi/topup/unwarping.h"
#include "operation/operation.h"

namespace twinvox {

struct ApplyTopupSettings {
  bool restores = true;  ///< By least squares; otherwise each series is scaled by its Jacobian.
  bool interpolates_linearly = false;
};

struct DistortedSeries {
  const SeriesSource* image = nullptr;
  Encoding scan;
  Pose pose;  ///< From where the field was measured to the series.
};

/// Corrects series with a known field, and merges them volume by volume. It has one unit: the output may be a single
/// compressed stream, and takes seconds.
class ApplyTopup final : public Operation {
 public:
  /// Each attempt starts the output anew.
  using OpenSink = std::function<VolumeSink(Monitor&)>;

  /// Messages call the phase encodings `table`.
  ApplyTopup(std::vector<DistortedSeries> series, const std::string& table, GivenField field,
             const ApplyTopupSettings& settings, OpenSink open_sink, Findings& findings);

  void preload() override;
  void compute(Range units, const Context& context) override;

 private:
  const SeriesSource& first() const { return *series_.front().image; }
  const CentredGrid& grid() const { return first().grid(); }
  int64_t volumes() const { return first().volumes(); }
  int64_t run_volumes() const;
  std::span<float> volumes_in(const PageBuffer& samples, int64_t series, Range run) const;
  void restore_into_first(const std::vector<std::span<float>>& parts, const Unwarper& unwarper) const;

  std::vector<DistortedSeries> series_;
  GivenField field_;
  ApplyTopupSettings settings_;
  OpenSink open_sink_;
  std::vector<EpiWarp> warps_;
  std::unique_ptr<PageBuffer> samples_;
};

}  // namespace twinvox
