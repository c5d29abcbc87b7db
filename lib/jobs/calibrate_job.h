#pragma once

#include "jobs/projections.h"

namespace twinvox {

struct CalibrateRequest {
  ProjectionsRequest projections;
  Path output;
  Path sheet;  ///< A picture of trial slices, if wanted.
};

std::unique_ptr<Job> make_job(const CalibrateRequest& request);

/// Where a run keeps the geometry that it has found.
Path calibrated_in(const Workspace& workspace);

/// What becomes of a fit that may be worse than none.
enum class Distrust { warns, refuses };

/// Corrects a scan's geometry, and tells the monitor and the findings' details what changed and how sure that is.
ct::Geometry calibrated(const ct::Geometry& rough, const Source& views, Distrust distrust, Monitor& monitor,
                        Findings& findings);

}  // namespace twinvox
