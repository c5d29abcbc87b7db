#include "options/registration_options.h"

#include "core/text.h"

namespace twinvox::cli {
namespace {

constexpr Bounds voxel_values{-1e30, 1e30};
const std::vector<std::string> centres_words{"centres", "centers"};

}  // namespace

std::vector<Option> InterpolationOptions::options() {
  using enum registration::Interpolation;
  return {
      {"--interpolation KIND",
       "linear (default), spline (cubic) or nearest, which suits labels and keeps an integer type",
       choice(interpolation, {{"linear", linear}, {"spline", spline}, {"nearest", nearest}})},
      {"--fill VALUE", "For voxels outside the image, and in place of NaN (default {})", number(fill, voxel_values)}};
}

std::vector<Option> RegistrationOptions::mask_options() {
  return {{"--fixed-mask IMAGE", "Compare only where this is not zero; any grid in the fixed image's space",
           input(fixed.mask)},
          {"--moving-mask IMAGE", "The same in the moving image's space", input(moving.mask)},
          {"--fixed-padding VALUE", "Leave out voxels of this value, as NaN always is (default a CT's evident padding)",
           number(fixed.padding, voxel_values)},
          {"--moving-padding VALUE", "The same for the moving image", number(moving.padding, voxel_values)}};
}

OptionGroup RegistrationOptions::method_group() {
  using enum registration::Metric;
  using enum registration::Model;
  Binding start = input(initial);
  start.keywords = centres_words;
  Binding model = parsed(settings.model, [this](const Value& value) {
    const size_t chosen = value.choice({"rigid", "affine", "deformable"});
    is_deformable = chosen == 2;
    return chosen == 0 ? rigid : affine;
  });
  model.show = [this] { return is_deformable ? "deformable" : settings.model == rigid ? "rigid" : "affine"; };
  return {
      "Registration",
      {{"--model rigid|affine|deformable", "6 parameters (default), 12, or 12 and then a smooth deformation", model},
       {"--metric NAME", "mi (mutual information, the default), correlation, or squares (of differences)",
        choice(settings.metric,
               {{"mi", mutual_information}, {"correlation", correlation}, {"squares", squared_differences}})},
       {"--initial FILE|centres",
        "Start from an ITK transform or a FLIRT matrix, or with the images' centres together (default where their "
        "headers put them)",
        start},
       {"--search DEGREES",
        "Try shifts, and turns up to this, around the start (default {}); 0 only refines it, and 180 finds any "
        "orientation",
        number(settings.search_degrees, {0, 180})},
       {"--iterations N", "At most this many at each resolution (default {})",
        integer(settings.iterations, {1, 10000})},
       {"--smoothness VALUE",
        "Of a deformation (default {}): 0.3 follows finer detail, as between two brains, and 3 suits noisy images",
        number(deformation.smoothness, {0.01, 1000}), added_later},
       {"--contrast same|different",
        "Whether a deformation compares the images' values or their local structure (default as they show). "
        "--metric, --search and --iterations are for the rigid and affine stages",
        choice(deformation.contrast,
               {{"same", registration::Contrast::same}, {"different", registration::Contrast::different}}),
        added_later}}};
}

void RegistrationOptions::check(const Arguments& arguments) const {
  if (!is_deformable)
    arguments.refuse({&deformation.smoothness, &deformation.contrast}, "--{} needs --model deformable");
}

bool RegistrationOptions::starts_centred() const {
  return std::ranges::count(centres_words, lower_case(initial.string())) > 0;
}

}  // namespace twinvox::cli
