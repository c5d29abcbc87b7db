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
  return {"Registration",
          {{"--model rigid|affine", "6 parameters (default) or 12",
            choice(settings.model, {{"rigid", rigid}, {"affine", affine}})},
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
            integer(settings.iterations, {1, 10000})}}};
}

bool RegistrationOptions::starts_centred() const {
  return std::ranges::count(centres_words, lower_case(initial.string())) > 0;
}

}  // namespace twinvox::cli
