#pragma once

#include "dwi/eddy/results.h"
#include "io/fsl/fsl_outputs.h"

namespace twinvox {

/// The files that eddy writes, besides those that its settings call for.
struct EddyOutputs {
  std::string base;
  OutputType output_type;
  bool contrast_maps = false, residuals = false, displacement_fields = false, eddy_fields = false;
  bool also_with_outliers = false;
  std::string command_text, options_text;
};

/// The corrected series comes first.
void declare_eddy_outputs(const EddyOutputs& request, const EddyProblem& problem, Job& job);
/// Of those that hold a volume for each of the series.
DiskNeed eddy_disk(const EddyOutputs& request, const EddyProblem& problem, int64_t voxels);

/// At their staged paths.
void write_eddy_outputs(const EddyOutputs& request, const FslHeader& header, Estimation& estimation,
                        const Estimate& estimate, const Job& job);

}  // namespace twinvox
