#pragma once

#include "dwi/eddy/results.h"
#include "report/page.h"

namespace twinvox {

/// Movement, eddy currents, outliers, the series before and after, and its contrast. The caller may add tiles and
/// sections; HeadViews draws more pictures like these. It resamples the series again on the estimation's engine.
report::Page eddy_page(const std::string& title, Estimation& estimation, const Estimate& estimate);

}  // namespace twinvox
