#pragma once

#include "operation/operation.h"
#include "registration/linear/registration.h"

namespace twinvox::registration {

/// The fixed or the moving image of a registration, with its mask.
class RegisteredSeries {
 public:
  /// `role` is "fixed" or "moving". The mask may be null, and on any grid. Voxels of the value `padding` are left out.
  RegisteredSeries(std::string role, const Source& image, const Source* mask, std::optional<float> padding);

  const Source& image() const { return image_; }
  const Grid& grid() const { return image_.grid(); }
  bool has_mask() const { return mask_ != nullptr; }
  std::optional<float> padding() const { return padding_; }
  /// Of a volume, the mask and the pyramid.
  int64_t host_bytes(double finest_mm) const;
  /// What a mask from the other image and a pyramid within it take on top.
  int64_t borrowing_bytes(double finest_mm) const;

  /// Reads a volume into `values`, which the pyramid does not need afterwards.
  Pyramid pyramid(int64_t volume, double finest_mm, Metric metric, Samples& values,
                  std::span<const float> borrowed_mask = {});
  /// The mask, which pyramid() has read, on another grid. `transform` leads from there to this image.
  Samples mask_on(const Grid& other, const Affine& transform) const;

 private:
  /// The mask on the image's grid.
  Samples read_mask() const;

  std::string role_;
  const Source& image_;
  const Source* mask_;
  std::optional<float> padding_;
  Samples mask_values_;
};

}  // namespace twinvox::registration
