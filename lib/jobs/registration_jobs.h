#pragma once

#include "io/file/file.h"
#include "registration/linear/registration.h"
#include "run/job.h"

namespace twinvox {

/// The moving image on another grid.
struct ResampledOutput {
  Path path;
  registration::Interpolation interpolation = registration::Interpolation::linear;
  double fill = 0;  ///< For voxels outside the image.
};

struct ResampleRequest {
  Path input;
  Path like;       ///< By default the input's own grid.
  Path transform;  ///< By default the identity.
  bool invert = false;
  ResampledOutput output;
};

struct RegisteredImage {
  Path path, mask;
  std::optional<float> padding;
};

struct TransformOutput {
  Path path;
  bool is_flirt = false;
};

struct RegisterRequest {
  RegisteredImage fixed, moving;
  registration::Settings settings;
  Path initial;
  bool starts_centred = false;
  std::optional<ResampledOutput> image;
  std::vector<TransformOutput> transforms;  ///< At least one.
  Path parameters, preview;
};

std::unique_ptr<Job> make_job(ResampleRequest request);
std::unique_ptr<Job> make_job(RegisterRequest request);

}  // namespace twinvox
