#pragma once

#include "dwi/topup/apply_topup.h"
#include "dwi/topup/settings.h"
#include "io/file/file.h"
#include "options/arguments.h"

namespace twinvox::cli {

inline constexpr const char* usual_topup_configuration = "b02b0.cnf";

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

std::vector<Option> applytopup_options(ApplyTopupSettings& settings);

/// The file that a configuration's name stands for: the name itself, or else one in FSL's folder. It is empty if
/// there is none, as for a configuration that is built in.
Path configuration_file(const std::string& name);

}  // namespace twinvox::cli
