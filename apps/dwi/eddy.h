#pragma once

#include "apps/cli/command.h"
#include "dwi/pipeline/pipeline.h"
#include "dwi/topup/restoration.h"
#include "io/fsl/eddy_files.h"

namespace twinvox::cli {

/// FSL eddy's options, with its names and defaults.
struct EddyOptions {
  EddyRequest request;

  // What does not go straight into the request. A list has one value for all iterations, or one for each.
  int64_t iterations = std::ssize(request.settings.fwhm_mm);
  std::vector<double> fwhm_mm{request.settings.fwhm_mm.front()};
  int64_t within_iterations = std::ssize(usual_within_volume_settings(0).fwhm_mm);
  std::vector<double> within_fwhm_mm{usual_within_volume_settings(0).fwhm_mm.front()};
  std::vector<double> within_lambda{usual_within_volume_settings(0).lambda.front()};
  int64_t field_change_iterations = 10;
  bool restores = false;
  double restoration_lambda = usual_restoration_lambda;
  bool unweighted_only = false, weighted_only = false, insists_on_separate_offset = false;
  bool obsolete_wss = false;
  std::optional<Path> obsolete_session;

  /// The rows that set these members.
  std::vector<OptionGroup> groups(CommonOptions& common);
  /// Checks the combinations. The request's two texts list the options of `listed`, which are those of groups().
  EddyRequest completed(const Arguments& arguments, const std::vector<Option>& listed) const;
};

}  // namespace twinvox::cli
