#include "apps/ct/output_options.h"

namespace twinvox::cli {

OptionGroup OutputOptions::group() {
  return {"Output",
          {{"-o, --output FILE", "Float32 image: .mha, .mhd, .nrrd, .nhdr, .nii, .nii.gz or .tif", output(path_),
            required | keeps_checkpoint},
           {"--preview FILE", "Also draw the three central slices as a PNG", output(preview_), keeps_checkpoint},
           {"--preview-window LOW,HIGH", "Values shown as black and white (default nearly the whole range)",
            numbers(window_, 2), keeps_checkpoint}}};
}

std::optional<Window> OutputOptions::window() const {
  if (window_.empty()) return std::nullopt;
  if (!preview_ || window_.size() != 2 || window_[0] >= window_[1])
    throw InputError("--preview-window takes a low and a higher value, and needs --preview");
  return Window{window_[0], window_[1]};
}

FileSink& OutputOptions::open(Job& job, double relative_l2) const {
  const std::optional<Window> shown = window();
  FileSink& image = job.sink(path_, Tolerance{relative_l2});
  if (!preview_) return image;
  check_preview_name(*preview_);
  job.outputs.push_back({*preview_});
  job.on_finish.emplace_back([&job, &image, path = *preview_, shown](Monitor&) {
    const Size3& size = image.grid().size;
    write_preview({job.staged(path), shown}, image.grid(), {size[0] / 2, size[1] / 2, size[2] / 2},
                  std::bind_front(&ImageWriter::read, &image.file()));
  });
  return image;
}

}  // namespace twinvox::cli
