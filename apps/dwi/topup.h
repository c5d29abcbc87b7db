#pragma once

#include "apps/cli/command.h"
#include "dwi/topup/settings.h"

namespace twinvox::cli {

/// The options that say how a field is fitted, with `config`.
class TopupModelOptions {
 public:
  OptionGroup group();
  TopupSettings settings(const Arguments& arguments) const;

 private:
  /// For a list with one value for all levels, or one for each.
  template <typename Member>
  Binding for_levels(Member FieldLevel::* member, Bounds bounds);

  TopupSettings settings_;
  FieldLevel usual_;     // Stands for the members of all levels.
  std::string longest_;  // The option that has set the number of levels.
};

/// The file that a configuration's name stands for: the name itself, or else one in FSL's folder. It is empty if
/// there is none, as for a configuration that is built in.
Path configuration_file(const std::string& name);

}  // namespace twinvox::cli
