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
  outline.findings.corrects_first_release |= image.corrects_first_release;
  if (role_ == "volume") check_placement(image, outline.findings);
  outline.inputs.insert(outline.inputs.end(), {path, image.data_file});
}

void InputVolume::require_size(const Size3& size, const char* of) const {
  if (grid().size == size) return;
  throw InputError("{} has {} samples, and {} {}; give an image of that size", name(), to_text(grid().size), of,
                   to_text(size));
}

bool InputVolume::lies_on(const Grid& other) const {
  const Vec3 size = to_vector(other.size);
  return std::ranges::all_of(std::array<Vec3, 4>{{{}, {size.x, 0, 0}, {0, size.y, 0}, {0, 0, size.z}}},
                             [&](const Vec3& index) {
                               return norm(grid().position(index) - other.position(index)) < 0.1 * norm(other.spacing);
                             });
}

float InputVolume::check(const Workspace& workspace, float least) {
  stack_.unpack(workspace.scratch(role_));
  std::vector<float> plane(grid().size[0] * grid().size[1]);
  float lowest = std::numeric_limits<float>::max();
  for (int64_t z = 0; z < grid().size[2]; ++z) {
    stack_.read<float>(z, {0, grid().size[1]}, plane);
    if (!all_finite(std::span(plane)))
      throw InputError("slice {} of {} has a value that is not finite; replace it", z, name());
    lowest = std::min(lowest, std::ranges::min(plane));
    if (lowest < least) throw InputError("slice {} of {} has a value below {:g}; raise it", z, name(), least);
  }
  return lowest;
}

void InputVolume::read(const Workspace& workspace, std::span<float> voxels) {
  stack_.use_unpacked(workspace.scratch(role_));
  stack_.read<float>(0, {0, grid().size[1] * grid().size[2]}, voxels);
}

}  // namespace twinvox
