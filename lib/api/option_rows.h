#pragma once

#include "options/dwi_options.h"
#include "options/eddy_options.h"
#include "options/reconstruction_options.h"
#include "options/registration_options.h"
#include "options/scan_options.h"
#include "options/topup_options.h"

// Which of the program's options each function of the library takes. Left out are those that name files which it takes
// as arguments or does not write, and those that choose the grid.

namespace twinvox::v1 {

using OptionRows = std::vector<cli::Option>;

OptionRows joined(OptionRows rows, const OptionRows& more);

OptionRows orbit_rows(cli::OrbitOptions& orbit);
/// Without the corrections.
OptionRows reading_rows(cli::ProjectionOptions& projections, std::optional<ct::PatientPosition>& position);
OptionRows fdk_rows(ct::VolumeSettings& volume, cli::FilterOptions& filter);
/// `method` is "sart", "cg" or "mbir".
OptionRows solver_rows(const std::string& method, cli::SolverOptions& solver, ct::ProjectorRequest& projector);
/// All of eddy's; the other function says which of them it takes.
OptionRows all_eddy_rows(cli::EddyOptions& eddy);
OptionRows eddy_rows(cli::EddyOptions& eddy);
OptionRows register_rows(cli::RegistrationOptions& registration, cli::InterpolationOptions& interpolation);

struct DwiChoices {
  Path mask, field;
  int64_t field_only = 0;
  bool replaces_outliers = true;
  cli::FieldMapOptions map;
  cli::FurtherStepOptions further;

  OptionRows rows();
};

}  // namespace twinvox::v1
