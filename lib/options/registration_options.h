#pragma once

#include "io/file/file.h"
#include "options/arguments.h"
#include "registration/deformable/register_deformable.h"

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
  bool is_deformable = false;  ///< Then `settings` are those of the affine stage.
  registration::DeformationSettings deformation;

  std::vector<Option> mask_options();
  OptionGroup method_group();
  /// Refuses the options that the model does not take.
  void check(const Arguments& arguments) const;
  /// Whether `initial` asks for that, and so names no file.
  bool starts_centred() const;
};

}  // namespace twinvox::cli
