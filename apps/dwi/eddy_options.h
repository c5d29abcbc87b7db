#pragma once

#include "apps/cli/arguments.h"

// FSL eddy's options, with its names and defaults.

namespace twinvox {

std::vector<OptionGroup> eddy_option_groups();

struct EddyRequest;
EddyRequest eddy_request_from(const Arguments& arguments);

/// Throws an InputError that names any option which twinvox knows and does not implement.
void refuse_missing_features(const Arguments& arguments);

/// The contents of .eddy_command_txt and .eddy_values_of_all_input_parameters.
std::string eddy_command_text(const Arguments& arguments);
std::string eddy_options_text(const Arguments& arguments);

}  // namespace twinvox
