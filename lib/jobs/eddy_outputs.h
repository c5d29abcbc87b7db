#pragma once

#include "dwi/results.h"
#include "jobs/dwi_jobs.h"

namespace twinvox {

/// Every file that a request writes, the corrected series first.
std::vector<Output> eddy_outputs(const EddyRequest& request, int64_t volumes);

/// Writes them at their staged paths.
void write_eddy_outputs(const EddyRequest& request, const FslHeader& header, Estimation& estimation,
                        const Estimate& estimate, const Workspace& workspace, Monitor& monitor);

}  // namespace twinvox
