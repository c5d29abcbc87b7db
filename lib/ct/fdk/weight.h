#pragma once

#include "ct/fdk/redundancy.h"
#include "ct/preprocess/scan.h"

namespace twinvox::ct {

/// Applies the redundancy weights alone, to views that are widened as the filter would need them. The units are views.
class Weight final : public Operation {
 public:
  Weight(Scan& scan, const RedundancyOptions& options, Sink& weighted, Findings& findings);

  void prepare(const Context& context) override { scan_.prepare(context); }
  void compute(Range units, const Context& context) override;

 private:
  void read_widened(const Source& source, int64_t view, std::span<float> weights, std::span<float> widened) const;

  Scan& scan_;
  Redundancy redundancy_;
  Sink& weighted_;
};

}  // namespace twinvox::ct
