#pragma once

#include "io/file/file.h"
#include "options/arguments.h"
#include "registration/linear/register.h"

namespace twinvox::cli {

struct InterpolationOptions {
  registration::Interpolation interpolation = registration::Interpolation::linear;
  double fill = 0;

  std::vector<Option> options();
};

struct RegisteredImage {
  Path path, mask;
  std::optional<float> padding;
};

struct RegistrationOptions {
  RegisteredImage fixed, moving;
  registration::Settings settings;
  Path initial;

  std::vector<Option> mask_options();
  OptionGroup method_group();
  /// Whether `initial` asks for that, and so names no file.
  bool starts_centred() const;
};

}  // namespace twinvox::cli
