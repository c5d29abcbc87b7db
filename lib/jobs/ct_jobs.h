#pragma once

#include <memory>

#include "ct/fdk_plan.h"
#include "ct/phantom.h"
#include "jobs/image_job.h"
#include "jobs/projections.h"
#include "jobs/slab_files.h"

namespace twinvox {

struct FdkRequest {
  ProjectionsRequest projections;
  Grid volume;
  ImageOutput output;
  ct::FdkOptions options;
  ct::PlanWishes wishes;
  SlabChoice slabs;
  Path page;
};

struct WeightRequest {
  ProjectionsRequest projections;
  ImageOutput output;
  ct::RedundancyOptions options;
};

struct PhantomRequest {
  std::vector<Ellipsoid> shapes;
  Grid grid;
  Path geometry;  ///< If given, the grid is a detector and the output its projections.
  ct::Noise noise;
  ImageOutput output;
};

std::unique_ptr<Job> make_job(const FdkRequest& request);
std::unique_ptr<Job> make_job(const WeightRequest& request);
std::unique_ptr<Job> make_job(const PhantomRequest& request);

}  // namespace twinvox
