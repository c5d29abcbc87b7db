#include "apps/registration/resampled_output.h"

#include "core/text.h"
#include "io/job/image_files.h"

namespace twinvox::cli {

std::vector<Option> ResampledOutput::options() {
  using enum registration::Interpolation;
  return {
      {"--interpolation KIND",
       "linear (default), spline (cubic) or nearest, which suits labels and keeps an integer type",
       choice(interpolation, {{"linear", linear}, {"spline", spline}, {"nearest", nearest}})},
      {"--fill VALUE", "For voxels outside the image, and in place of NaN (default {})", number(fill, voxel_values)}};
}

registration::ResampledSeries ResampledOutput::open(const FileSource& input, std::optional<float> padding,
                                                    double relative_l2, Job& job) const {
  const StoredImage& header = input.header();
  const bool holds_labels = interpolation == registration::Interpolation::nearest && header.type < PixelType::float32 &&
                            !input.stack().is_rescaled() && !lower_case(path.extension().string()).starts_with(".tif");
  const PixelType type = holds_labels ? header.type : PixelType::float32;
  FileSink& image = job.sink(path, Tolerance{relative_l2}, {.type = type, .frame_seconds = header.frame_seconds});
  if (!holds_labels) return {input, image, interpolation, static_cast<float>(fill)};
  if (holds_label(type, fill))
    return {job.keep<LabelSource>(input, padding, fill), image, interpolation, label_bits(fill), true};
  throw InputError("--fill {} is no value of {}, the type that nearest neighbours keep from {}; choose another", fill,
                   name_of(type), input.name());
}

}  // namespace twinvox::cli
