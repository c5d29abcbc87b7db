#pragma once

#include <map>

#include "ct/iterative/solver_problem.h"
#include "ct/phantom/phantom.h"
#include "jobs/image_job.h"
#include "jobs/projections.h"
#include "jobs/projector_inputs.h"

namespace twinvox {

struct ProjectRequest {
  Path volume, geometry;
  Grid detector;
  ImageOutput output;
  ProjectorRequest projector;
  ct::Noise noise;
  std::optional<ct::PatientPosition> position;  ///< With one, the volume is in the patient's frame.
};

struct IterativeRequest {
  ProjectionsRequest projections;
  Grid volume;
  Path start;                                   ///< If given, its grid replaces `volume`.
  std::optional<ct::PatientPosition> position;  ///< With one, the volume is given and written in the patient's frame.
  bool solves_overhang = true;                  ///< Whether to solve for what the rays cross around the volume too.
  ImageOutput output;
  int64_t iterations = 5;
  std::map<int64_t, Path> snapshots;  ///< Where to write the volume after so many iterations.
  ProjectorRequest projector;
  bool displaced_weights = true;
  std::optional<SartOptions> sart;      ///< Without it, conjugate gradients.
  std::optional<double> least_divisor;  ///< For SART; by default 1e-5 of a voxel.
  int64_t momentum_subsets = 1;         ///< For SART; see ct::Momentum.
  double sart_variation = 0;  ///< For SART: the weight with which the variation is reduced after each iteration.
  Penalties penalties;        ///< Its Laplacian's differences are per unit of length, not per voxel.
  Path pixel_weights, penalty_weights, mask;  ///< For conjugate gradients; each may be empty.
};

std::unique_ptr<Job> make_job(const ProjectRequest& request);
std::unique_ptr<Job> make_job(const IterativeRequest& request);

}  // namespace twinvox
