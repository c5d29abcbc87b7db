#pragma once

#include <memory>

#include "ct/fdk/fdk_plan.h"
#include "ct/phantom/phantom.h"
#include "jobs/image_job.h"
#include "jobs/projections.h"
#include "jobs/slab_files.h"

namespace twinvox {

/// A volume that just holds the field of view, with at most one of these set.
struct VolumeFit {
  std::optional<Size3> size;
  std::optional<Vec3> spacing;
};

struct FdkRequest {
  ProjectionsRequest projections;
  Grid volume;
  ImageOutput output;
  ct::FdkOptions options;
  ct::PlanWishes wishes;
  SlabChoice slabs;
  Path page;
  std::optional<ct::PatientPosition> position;  ///< With one, the volume is given and written in the patient's frame.
  bool calibrate = false;
  std::optional<VolumeFit> fit;  ///< Replaces `volume`.
  bool mask = false;             ///< Voxels outside the field of view become air.
  std::optional<double> water;   ///< Its attenuation, for a result in Hounsfield units.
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
