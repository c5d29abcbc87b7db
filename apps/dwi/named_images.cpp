#include "apps/dwi/named_images.h"

#include "core/text.h"

namespace twinvox::cli {

const FslImage* open_image(const std::string& name, Job& job) {
  if (name.empty()) return nullptr;
  const auto& image = job.keep<FslImage>(name);
  job.add_inputs(image.files());
  return &image;
}

std::string NamedImages::add(const std::string& name, const std::string& file, const FslHeader& header, int64_t volumes,
                             std::optional<Tolerance> tolerance) {
  std::string base = without_image_extension(file);
  const std::string extension = lower_case(file.substr(base.size()));
  constexpr std::array others{".mif", ".mha", ".mhd", ".nrrd", ".nhdr", ".tif", ".tiff", ".mgz", ".gz"};
  if (Path(base).filename().empty() || std::ranges::count(others, lower_case(Path(base).extension().string())) > 0)
    throw InputError("'{}' is no name for a NIfTI image; end it in .nii.gz or .nii", excerpt(file));
  const OutputType type = extension.empty() ? output_type_from_environment()
                                            : OutputType{!extension.starts_with(".nii"), extension.ends_with(".gz")};
  add_image_outputs(job_.outputs, type, base, tolerance);
  job_.disk += type.disk_for(volumes * header.grid().voxels());
  targets_.emplace(name, Target{base, type, header});
  return base;
}

ImageSink NamedImages::sink() const {
  return [this](const std::string& name, std::span<float> samples) {
    if (!targets_.contains(name)) return;
    const auto& [base, type, header] = targets_.at(name);
    const int64_t voxels = header.grid().voxels(), volumes = std::ssize(samples) / voxels;
    FslWriter writer(job_.staged(base), type, header, volumes);
    // The compressed bytes of a run are held until it is written.
    constexpr int64_t run_samples = int64_t{1} << 23;
    for (const Range run : split({0, volumes}, divide_up(run_samples, voxels)))
      writer.append(samples.subspan(run.begin * voxels, run.size() * voxels));
  };
}

void NamedImages::finish() const {
  for (Output& output : job_.outputs) {
    if (without_image_extension(output.path) != output.path) output.unit = job_.outline().units - 1;
  }
}

}  // namespace twinvox::cli
