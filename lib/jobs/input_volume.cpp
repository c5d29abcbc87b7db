#include "jobs/input_volume.h"

#include "core/error.h"
#include "core/finite.h"

namespace twinvox {

InputVolume::InputVolume(const Path& path, JobOutline& outline, std::string role)
    : stack_({require_image(path)}), role_(std::move(role)) {
  const StoredImage& image = stack_.images().front();
  if (image.frames != 1 || image.components != 1)
    throw InputError("{} has several frames or channels; give one volume", path.string());
  check_grid(grid(), path.string());
  outline.inputs.insert(outline.inputs.end(), {path, image.data_file});
}

void InputVolume::require_size(const Size3& size, const char* of) const {
  if (grid().size == size) return;
  throw InputError("{} has {} samples, and {} {}; give an image of that size", name(), to_text(grid().size), of,
                   to_text(size));
}

void InputVolume::check(const Workspace& workspace, float least) {
  stack_.unpack(workspace.scratch(role_));
  std::vector<float> plane(grid().size[0] * grid().size[1]);
  for (int64_t z = 0; z < grid().size[2]; ++z) {
    stack_.read<float>(z, {0, grid().size[1]}, plane);
    if (!all_finite(std::span(plane)))
      throw InputError("slice {} of {} has a value that is not finite; replace it", z, name());
    if (std::ranges::min(plane) < least)
      throw InputError("slice {} of {} has a value below {:g}; raise it", z, name(), least);
  }
}

void InputVolume::read(const Workspace& workspace, std::span<float> voxels) {
  stack_.use_unpacked(workspace.scratch(role_));
  stack_.read<float>(0, {0, grid().size[1] * grid().size[2]}, voxels);
}

}  // namespace twinvox
