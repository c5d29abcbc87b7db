#include "jobs/registered_series.h"

#include "core/error.h"
#include "cpu/backend.h"
#include "registration/resample/resampling.h"

namespace twinvox {
namespace {

registration::Samples carried_mask(std::span<const float> mask, const Grid& from, const Grid& to, const Affine& back) {
  using namespace registration;
  Samples placed(to.samples());
  const std::unique_ptr<Backend> host = cpu::make_backend();
  host->registration()
      .open_resampler({as_int3(from.size), mask, Interpolation::nearest})
      ->resample(grid_map(to, back, from), as_int3(to.size), placed.all());
  return placed;
}

}  // namespace

RegisteredSeries::RegisteredSeries(const RegisteredImage& image, std::string role, JobOutline& outline)
    : role_(std::move(role)), series_(image.path, outline.findings), padding_(image.padding) {
  std::ranges::copy(series_.files(), back_inserter(outline.inputs));
  if (std::ranges::min(grid().size) < registration::fewest_voxels) {
    throw InputError(
        "{} has {} voxels, and registration needs at least {} along each axis. Give a volume, or for a DICOM series "
        "its folder",
        series_.name(), to_text(grid().size), registration::fewest_voxels);
  }
  if (image.mask.empty()) return;
  std::ranges::copy(mask_.emplace(image.mask, outline.findings).files(), back_inserter(outline.inputs));
  if (mask_->volumes() > 1) throw InputError("the mask {} has {} volumes; give one", mask_->name(), mask_->volumes());
}

int64_t RegisteredSeries::host_bytes(double finest_mm) const {
  return 4 * grid().samples() + (mask_ ? 4 * (grid().samples() + mask_->grid().samples()) : 0) +
         registration::pyramid_bytes(grid(), finest_mm, mask_ || padding_);
}

int64_t RegisteredSeries::borrowing_bytes(double finest_mm) const {
  return 4 * grid().samples() + registration::pyramid_bytes(grid(), finest_mm, true);
}

void RegisteredSeries::unpack(const Workspace& workspace) {
  series_.unpack(workspace.scratch(role_));
  if (mask_) mask_->unpack(workspace.scratch(role_ + "-mask"));
}

void RegisteredSeries::use_unpacked(const Workspace& workspace) {
  series_.use_unpacked(workspace.scratch(role_));
  if (mask_) mask_->use_unpacked(workspace.scratch(role_ + "-mask"));
}

registration::Samples RegisteredSeries::read_mask() const {
  using namespace registration;
  const Samples stored(mask_->grid().samples());
  mask_->read(0, stored.all());
  for (float& value : stored.all()) value = std::abs(value) > 0 ? 1 : 0;
  Samples placed = carried_mask(stored.all(), mask_->grid(), grid(), {});
  if (std::ranges::find(placed.all(), 1.0F) == placed.all().end()) {
    throw InputError("the mask {} is empty where {} lies; give one with non-zero voxels, in the space of the {} image",
                     mask_->name(), series_.name(), role_);
  }
  return placed;
}

registration::Samples RegisteredSeries::mask_on(const Grid& other, const Affine& transform) const {
  return carried_mask(mask_values_.all(), grid(), other, transform);
}

registration::Pyramid RegisteredSeries::pyramid(int64_t volume, double finest_mm, registration::Metric metric,
                                                registration::Samples& values, std::span<const float> borrowed_mask) {
  if (mask_ && mask_values_.empty()) mask_values_ = read_mask();
  if (std::ssize(values.all()) != grid().samples()) values = registration::Samples(grid().samples());
  series_.read(volume, values.all());
  const std::string name =
      series_.volumes() == 1 ? series_.name() : fmt::format("volume {} of {}", volume, series_.name());
  // Cutting each image's range apart from the other's would make equal values differ.
  return {{name, grid(), values.all(), mask_ ? mask_values_.all() : borrowed_mask, padding_},
          finest_mm,
          metric == registration::Metric::squared_differences};
}

}  // namespace twinvox
