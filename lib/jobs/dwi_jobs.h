#pragma once

#include <memory>

#include "dwi/phantom/head_phantom.h"
#include "io/fsl/fsl_writer.h"
#include "io/fsl/scan_tables.h"
#include "run/job.h"

namespace twinvox {

/// Images may be named without their extensions. What is not wanted is empty.
struct EddyRequest {
  std::string series, mask;
  ScanFiles tables;
  std::string topup, field;
  Path field_matrix, initial_parameters;
  Path slspec, sidecar, slice_order;
  int64_t multiband = 1, removed_slice = 0;
  bool fill_empty_planes = false;
  EddySettings settings;

  std::string base;
  OutputType output_type;
  bool contrast_maps = false, residuals = false, displacement_fields = false, eddy_fields = false;
  bool also_with_outliers = false;
  std::string command_text, options_text;
  std::vector<std::string> notes;
  Path page;

  Path initial_movement_over_time;
  std::string initial_field_changes;
};

std::unique_ptr<Job> make_job(EddyRequest request);

struct DwiPhantomRequest {
  HeadPhantomSettings phantom;
  Path folder;
  OutputType output_type;
  bool truth_image = true;
};

/// Writes a series, its tables and the truth into the folder: all of them, or none.
void write_dwi_phantom(const DwiPhantomRequest& request);

}  // namespace twinvox
