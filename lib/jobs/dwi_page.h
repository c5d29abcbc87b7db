#pragma once

#include "jobs/dwi_outputs.h"
#include "report/page.h"

namespace twinvox {

/// Volumes drawn from a corrected session.
struct CorrectedSummary {
  std::vector<float> unweighted, weighted;  ///< Means.
  std::vector<std::vector<float>> firsts;   ///< Each series' first b=0 volume; empty if it has none.
  std::vector<std::uint8_t> mask;
  std::optional<Agreement> agreement;  ///< Of the series that agrees least with the reference series.
};

/// eddy's page, with what was inferred, the field, the reversed series before and after, and the mask.
report::Page dwi_page(const DwiResults& results, const CorrectedSummary& summary);

}  // namespace twinvox
