#pragma once

#include "dwi/topup/settings.h"
#include "io/fsl/fsl_writer.h"
#include "run/job.h"

namespace twinvox {

/// Images may be named without their extensions. What is not wanted is empty.
struct TopupRequest {
  std::string series;
  Path encodings;
  TopupSettings settings;

  std::string base, field, corrected;
  std::string displacements, jacobians, matrices;  ///< Each is followed by a volume's number.
  OutputType output_type;
  Path log;
  std::string log_text;
  std::vector<Path> other_inputs;
};

std::unique_ptr<Job> make_job(TopupRequest request);

struct ApplyTopupRequest {
  std::vector<std::string> series;
  std::vector<int64_t> rows;  ///< For each series: of the encodings and of topup's movements, from zero.
  Path encodings;
  std::string topup;
  bool restores = true;  ///< By least squares; otherwise each series is scaled by its Jacobian.
  bool interpolates_linearly = false;

  std::string base;
  OutputType output_type;
  PixelType pixels = PixelType::float32;
};

std::unique_ptr<Job> make_job(ApplyTopupRequest request);

}  // namespace twinvox
