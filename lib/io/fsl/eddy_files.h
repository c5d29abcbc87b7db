#pragma once

#include "dwi/eddy.h"
#include "dwi/eddy/results.h"
#include "io/fsl/fsl_writer.h"
#include "io/fsl/scan_tables.h"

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
/// Writes an image among them, at its staged path. The suffix of the corrected series is empty.
VolumeSink eddy_image_sink(const EddyOutputs& request, const std::string& suffix, const FslHeader& header,
                           int64_t volumes, Monitor& monitor, const Job& job);
/// `write_series` must write the corrected series. Returns the contrast maps, if it has made them.
std::vector<float> write_eddy_outputs(const EddyOutputs& request, const FslHeader& header, Estimation& estimation,
                                      const Estimate& estimate, const std::function<void()>& write_series,
                                      const Job& job);

/// eddy's settings and files. Images may be named without their extensions. What is not wanted is empty.
struct EddyRequest : EddyOutputs {
  EddySettings settings;
  std::string series, mask;
  ScanFiles tables;
  std::string topup, field;
  Path field_matrix;
  Path initial_parameters, initial_movement_over_time;
  std::string initial_field_changes;
  Path slspec, sidecar, slice_order;
  int64_t multiband = 1, removed_slice = 0;
  bool fill_empty_planes = false;
  std::vector<std::string> notes;
};

/// Reads the headers and tables, and makes the job correct that series and write eddy's outputs. `also` then gets the
/// result too.
void set_eddy_job(const EddyRequest& request, const EddySink& also, Job& job);

}  // namespace twinvox
