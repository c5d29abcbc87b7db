#pragma once

#include "dwi/eddy/results.h"
#include "dwi/pipeline/summary.h"
#include "report/page.h"

namespace twinvox {

/// Movement, eddy currents, outliers, the series before and after, and its contrast. It resamples the series again
/// on the estimation's engine.
report::Page eddy_page(const std::string& title, Estimation& estimation, const Estimate& estimate);

/// eddy's page, with what was inferred, the field, the reversed series before and after, and the mask.
report::Page dwi_page(const std::string& title, const DwiResults& results, const CorrectedSummary& summary);

}  // namespace twinvox
