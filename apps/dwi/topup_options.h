#pragma once

#include "apps/cli/arguments.h"
#include "dwi/topup/settings.h"
#include "io/file/file.h"

namespace twinvox {

/// The options that say how a field is fitted, with `config`.
OptionGroup topup_model_group();
TopupSettings topup_settings_from(const Arguments& arguments);

/// The file that a configuration's name stands for: the name itself, or else one in FSL's folder. It is empty if
/// there is none, as for a configuration that is built in.
Path configuration_file(const std::string& name);

}  // namespace twinvox
