#pragma once

#include "dwi/eddy/results.h"
#include "jobs/dwi_jobs.h"

namespace twinvox {

/// Every file that a request writes, the corrected series first.
std::vector<Output> eddy_outputs(const EddyRequest& request, int64_t volumes);

/// Of those that hold a volume for each of the series.
DiskNeed eddy_disk(const EddyRequest& request, int64_t volumes, int64_t voxels);

/// Writes them at their staged paths.
void write_eddy_outputs(const EddyRequest& request, const FslHeader& header, Estimation& estimation,
                        const Estimate& estimate, const Workspace& workspace, Monitor& monitor);

}  // namespace twinvox
