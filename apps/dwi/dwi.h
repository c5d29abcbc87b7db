#pragma once

#include "apps/tools/batch_options.h"
#include "io/bids/session_reader.h"

namespace twinvox::cli {

struct DwiArguments {
  SessionFiles files;
  std::string base, mask;
  std::optional<std::string> field, mask_output, field_output;
  bool replaces_outliers = true;
  std::string eddy_options, topup_options;

  bool is_bids = false;
  std::string subjects, participants;
  BatchArguments batch;
};

OptionGroup bids_group(DwiArguments& given);

/// `dwi --bids IN OUT`: a batch with one job for each session.
ExitCode run_dwi_bids(const DwiArguments& given, const Arguments& arguments, const CommonOptions& common);

}  // namespace twinvox::cli
