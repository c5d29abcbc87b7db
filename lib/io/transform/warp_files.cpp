#include "io/transform/warp_files.h"

#include "core/text.h"

namespace twinvox {
namespace {

/// The components of a field in LPS, as three volumes.
class WarpFile final : public Source {
 public:
  explicit WarpFile(const StoredImage& image) : stack({image}) {}

  const Grid& grid() const override { return header().grid; }
  int64_t volumes() const override { return 3; }
  std::string name() const override { return header().path.string(); }
  void read(int64_t plane, Range rows, std::span<float> samples) const override {
    const int64_t planes = grid().size[2];
    const auto axis = static_cast<int>(plane / planes);
    header().components == 3 ? stack.read(plane % planes, rows, samples, axis) : stack.read(plane, rows, samples);
    if (header().vectors == Vectors::ras && axis < 2) std::ranges::transform(samples, samples.begin(), std::negate());
  }

  ImageStack stack;

 private:
  const StoredImage& header() const { return stack.images().front(); }
};

}  // namespace

bool names_field(const Path& path) {
  const std::string name = lower_case(path.filename().string());
  return std::ranges::any_of(std::array{".nii", ".nii.gz", ".mha", ".mhd", ".nrrd", ".nhdr"},
                             [&](const char* end) { return name.ends_with(end); });
}

std::pair<std::string, std::string> split_extension(const Path& path) {
  Path stem = path;
  if (lower_case(stem.extension().string()) == ".gz") stem.replace_extension();
  stem.replace_extension();
  return {stem, path.string().substr(stem.string().size())};
}

registration::DisplacementField open_field(const Path& path, Job& job) {
  const StoredImage image = require_image(path);
  if (image.frames * image.components != 3) {
    throw InputError("{} is an image with {} for each voxel, and a displacement field has 3; check the name",
                     path.string(), counted(image.frames * image.components, "value"));
  }
  if (image.type < PixelType::float32 && !image.is_rescaled())
    throw InputError("{} holds whole numbers, as a colour image does, and a field has floats; check the name",
                     path.string());
  if (image.vectors == Vectors::unmarked) {
    throw InputError(
        "{} is not marked as a field of vectors, so its three volumes may be FSL's shifts, offsets in voxels or "
        "positions. Save it as ITK does: shifts in mm and LPS, as NIfTI of the shape (x, y, z, 1, 3) with intent 1007",
        path.string());
  }
  if (image.vectors == Vectors::foreign) {
    throw InputError(
        "{} is a field of NiftyReg or SPM, or one whose header names other axes than LPS or other units than mm, so "
        "its "
        "vectors are ambiguous. Save it as ITK does: shifts in mm and LPS",
        path.string());
  }
  check_placement(image, job.findings);
  auto& file = job.keep<WarpFile>(image);
  job.add_inputs(file.stack.files());
  job.add_images(file.stack);
  return registration::DisplacementField(file);
}

FileSink& field_sink(const Path& path, std::optional<Tolerance> tolerance, Job& job) {
  return job.sink(path, tolerance, {{.holds_vectors = true}});
}

}  // namespace twinvox
