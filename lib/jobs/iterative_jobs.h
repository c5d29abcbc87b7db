#pragma once

#include "ct/iterative.h"
#include "jobs/image_job.h"
#include "jobs/projections.h"

namespace twinvox {

struct ProjectRequest {
  Path volume, geometry;
  Grid detector;
  ImageOutput output;
};

struct IterativeRequest {
  ProjectionsRequest projections;
  Grid volume;
  Path start;  ///< If given, its grid replaces `volume`.
  ImageOutput output;
  int64_t iterations = 5;
  bool displaced_weights = true;
  std::optional<SartOptions> sart;  ///< Without it, conjugate gradients.
  Penalties penalties;
  Path pixel_weights, penalty_weights, mask;  ///< For conjugate gradients; each may be empty.
};

std::unique_ptr<Job> make_job(const ProjectRequest& request);
std::unique_ptr<Job> make_job(const IterativeRequest& request);

}  // namespace twinvox
