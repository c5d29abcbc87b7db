#pragma once

#include "dwi/pipeline/pipeline.h"
#include "dwi/topup/restoration.h"
#include "io/fsl/eddy_files.h"
#include "options/arguments.h"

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

  /// The rows that set these members, with the program's own for how to run.
  std::vector<OptionGroup> groups(const std::vector<Option>& running);
  /// Checks the combinations. The request's two texts list the options of `listed`, which are those of groups().
  EddyRequest completed(const Arguments& arguments, const std::vector<Option>& listed) const;

  /// The members that a user of dwi may not set, besides the files.
  std::vector<const void*> settled_by_dwi() const;
  /// What dwi infers, changed by the user's `own` options. The request must name its files already.
  EddyRequest completed_for(const DwiSession& session, bool replaces_outliers, Arguments& own);
};

/// dwi's mask, its measured field, and the count of the series that only serve the field.
std::vector<Option> session_options(auto& mask, auto& field, const Binding& field_only) {
  return {{"--mask IMAGE", "The brain in the first series (default made from the images)", input(mask)},
          {"--field-in IMAGE", "A measured field in Hz, on any grid, in place of a reversed series", input(field)},
          {"--field-only N", "The last N series only serve the field, whatever they hold", field_only}};
}
Option keep_outliers_option(bool& replaces_outliers);

}  // namespace twinvox::cli
