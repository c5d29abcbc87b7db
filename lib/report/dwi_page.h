#pragma once

#include "dwi/pipeline/summary.h"
#include "report/page.h"

namespace twinvox {

/// eddy's page, with what was inferred, the field, the reversed series before and after, and the mask.
report::Page dwi_page(const std::string& title, const DwiResults& results, const CorrectedSummary& summary);

}  // namespace twinvox
