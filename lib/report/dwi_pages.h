#pragma once

#include "dwi/eddy/quality.h"
#include "dwi/pipeline/final_series.h"
#include "report/page.h"

namespace twinvox {

/// Movement, eddy currents, outliers, the series before and after, and its contrast. It resamples the series again
/// on the estimation's engine.
report::Page eddy_page(const std::string& title, Estimation& estimation, const Estimate& estimate);

/// The same from eddy's outputs, and so without the series before. `contrast_maps` may be empty.
report::Page stored_eddy_page(const std::string& title, const EddyProblem& problem, const Level& corrected,
                              const Estimate& estimate, std::span<const float> contrast_maps);

/// eddy's page, with what was inferred, the field, the mask, each further step, the fibres, and the methods.
report::Page dwi_page(const std::string& title, const DwiResults& results, const CorrectedSummary& summary,
                      const FinalSeries& series);

}  // namespace twinvox
