#include "api/values.h"

namespace twinvox::v1 {
namespace {

using ImageValues = Hidden::ValuesOf<Image>;

ImageValues image_of(const Grid& grid, int64_t volumes) {
  ImageValues image{.grid = checked_grid(grid, "the image"), .volumes = volumes};
  const int64_t most = max_grid_samples / image.grid.samples();
  check_between("the number of volumes", static_cast<double>(volumes), 1, static_cast<double>(most));
  return image;
}

std::array<int64_t, 4> consecutive(const Size3& size) {
  return {1, size[0], size[0] * size[1], size[0] * size[1] * size[2]};
}

int64_t volumes_in(const Grid& grid, std::span<const float> samples) {
  const int64_t voxels = checked_grid(grid, "the image").samples();
  if (!samples.empty() && std::ssize(samples) % voxels == 0) return std::ssize(samples) / voxels;
  refuse("the image has {} elements, and a volume of its grid {}; give whole volumes", samples.size(), voxels);
}

void check_device(int device) { check_between("the device", device, 0, 9999); }

}  // namespace

twinvox::Grid checked_grid(const Grid& given, const std::string& name) {
  twinvox::Grid grid{.size = given.size};
  for (int axis = 0; axis < 3; ++axis) {
    grid.spacing[axis] = given.spacing[axis];
    grid.origin[axis] = given.origin[axis];
    for (int column = 0; column < 3; ++column) grid.direction.rows[axis][column] = given.direction[3 * axis + column];
  }
  with_public_errors([&] { check_grid(grid, name); });
  return grid;
}

Grid public_grid(const twinvox::Grid& grid) {
  Grid shown{.size = grid.size};
  for (int axis = 0; axis < 3; ++axis) {
    shown.spacing[axis] = grid.spacing[axis];
    shown.origin[axis] = grid.origin[axis];
    for (int column = 0; column < 3; ++column) shown.direction[3 * axis + column] = grid.direction.rows[axis][column];
  }
  return shown;
}

Grid centred_grid(const std::array<std::int64_t, 3>& size, const std::array<double, 3>& spacing) {
  return public_grid(twinvox::centred_grid(size, {spacing[0], spacing[1], spacing[2]}));
}

const float* Image::Values::floats() const {
  const std::array<int64_t, 4> usual = consecutive(grid.size);
  for (int axis = 0; axis < 4; ++axis)
    if ((axis < 3 ? grid.size[axis] : volumes) > 1 && strides[axis] != usual[axis]) return nullptr;
  return type == SampleType::float32 ? static_cast<const float*>(first) : nullptr;
}

Image::Image(const Grid& grid, std::span<const float> samples)
    : Image(grid, volumes_in(grid, samples), samples.data(), SampleType::float32, consecutive(grid.size)) {}

Image::Image(const Grid& grid, std::int64_t volumes, const void* first, SampleType type,
             const std::array<std::int64_t, 4>& strides) {
  check_between("the type of the samples", static_cast<int>(type), 0, static_cast<int>(SampleType::int64));
  if (first == nullptr) refuse("the image has no samples; give the address of the first");
  Values image = image_of(grid, volumes);
  image.first = first, image.type = type, image.strides = strides;
  *this = Hidden::made<Image>(std::move(image));
}

Image::Image(const Grid& grid, std::int64_t volumes, Reader read, SampleType stored) {
  if (!read) refuse("the image has no samples; give a function that reads them");
  Values image = image_of(grid, volumes);
  image.read = std::move(read), image.type = stored;
  *this = Hidden::made<Image>(std::move(image));
}

Image Image::on_gpu(const Grid& grid, std::span<const float> samples, int device) {
  check_device(device);
  return Hidden::changed(Image(grid, samples), [&](Values& values) { values.device = device; });
}

Image Image::named(const std::string& name) const {
  return Hidden::changed(*this, [&](Values& values) { values.name = name; });
}

Grid Image::grid() const { return public_grid(Hidden::values_of(*this).grid); }
std::int64_t Image::volumes() const { return Hidden::values_of(*this).volumes; }

std::span<const float> Image::samples() const {
  const Values& image = Hidden::values_of(*this);
  if (image.device || image.floats() == nullptr) return {};
  return {image.floats(), static_cast<size_t>(image.samples())};
}

Output::Output(std::span<float> samples) { *this = Hidden::made<Output>({.samples = samples}); }

Output::Output(std::span<std::int32_t> labels) {
  *this =
      Hidden::made<Output>({.samples = {reinterpret_cast<float*>(labels.data()), labels.size()}, .holds_labels = true});
}

Output::Output(Writer write) { *this = Hidden::made<Output>({.write = std::move(write)}); }

Output Output::on_gpu(std::span<float> samples, int device) {
  check_device(device);
  return Hidden::made<Output>({.samples = samples, .device = device});
}

}  // namespace twinvox::v1
