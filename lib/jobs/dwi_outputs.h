#pragma once

#include "dwi/eddy/estimation.h"
#include "jobs/dwi_images.h"
#include "jobs/dwi_job.h"
#include "jobs/field_levels.h"

namespace twinvox {

/// eddy's, with the gradient tables, the mask, the field, and what was inferred.
std::vector<Output> dwi_outputs(const DwiRequest& request);

struct DwiResults {
  const DwiRequest& request;
  const DwiImages& images;
  const FieldResult* field;  ///< Null unless one was fitted.
  Estimation& estimation;
  const Estimate& estimate;
};

/// Also warns of series that the correction did not bring to agree.
void write_dwi_outputs(const DwiResults& results, const Workspace& workspace, Monitor& monitor);

}  // namespace twinvox
