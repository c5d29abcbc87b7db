#include "registration/linear/registered_series.h"

#include "core/error.h"
#include "registration/resample/resampling.h"

namespace twinvox::registration {
namespace {

Samples carried_mask(std::span<const float> mask, const Grid& from, const Grid& to, const Affine& back) {
  Samples placed(to.samples());
  const std::unique_ptr<Backend> host = host_backend();
  host->registration()
      .open_resampler({as_int3(from.size), mask, Interpolation::nearest})
      ->resample(grid_map(to, back, from), as_int3(to.size), placed.all());
  return placed;
}

}  // namespace

RegisteredSeries::RegisteredSeries(std::string role, const Source& image, const Source* mask,
                                   std::optional<float> padding)
    : role_(std::move(role)), image_(image), mask_(mask), padding_(padding) {
  if (std::ranges::min(grid().size) < fewest_voxels) {
    throw InputError(
        "{} has {} voxels, and registration needs at least {} along each axis. Give a volume, or for a DICOM series "
        "its folder",
        image_.name(), to_text(grid().size), fewest_voxels);
  }
  if (has_mask() && mask_->volumes() > 1)
    throw InputError("the mask {} has {} volumes; give one", mask_->name(), mask_->volumes());
}

int64_t RegisteredSeries::host_bytes(double finest_mm) const {
  return 4 * grid().samples() + (mask_ ? 4 * (grid().samples() + mask_->grid().samples()) : 0) +
         pyramid_bytes(grid(), finest_mm, mask_ || padding_);
}

int64_t RegisteredSeries::borrowing_bytes(double finest_mm) const {
  return 4 * grid().samples() + pyramid_bytes(grid(), finest_mm, true);
}

Samples RegisteredSeries::read_mask() const {
  const Samples stored(mask_->grid().samples());
  mask_->read_volume(0, stored.all());
  for (float& value : stored.all()) value = std::abs(value) > 0 ? 1 : 0;
  Samples placed = carried_mask(stored.all(), mask_->grid(), grid(), {});
  if (std::ranges::find(placed.all(), 1.0F) == placed.all().end()) {
    throw InputError("the mask {} is empty where {} lies; give one with non-zero voxels, in the space of the {} image",
                     mask_->name(), image_.name(), role_);
  }
  return placed;
}

Samples RegisteredSeries::mask_on(const Grid& other, const Affine& transform) const {
  return carried_mask(mask_values_.all(), grid(), other, transform);
}

Pyramid RegisteredSeries::pyramid(int64_t volume, double finest_mm, Metric metric, Samples& values,
                                  std::span<const float> borrowed_mask) {
  if (mask_ && mask_values_.empty()) mask_values_ = read_mask();
  if (std::ssize(values.all()) != grid().samples()) values = Samples(grid().samples());
  image_.read_volume(volume, values.all());
  const std::string name =
      image_.volumes() == 1 ? image_.name() : fmt::format("volume {} of {}", volume, image_.name());
  // Cutting each image's range apart from the other's would make equal values differ.
  return {{name, grid(), values.all(), mask_ ? mask_values_.all() : borrowed_mask, padding_},
          finest_mm,
          metric == Metric::squared_differences};
}

}  // namespace twinvox::registration
