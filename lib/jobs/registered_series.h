#pragma once

#include "io/image/volume_series.h"
#include "jobs/registration_jobs.h"

namespace twinvox {

/// The fixed or the moving image of a registration, with its mask.
class RegisteredSeries {
 public:
  /// `role` is "fixed" or "moving". Adds its files to the outline.
  RegisteredSeries(const RegisteredImage& image, std::string role, JobOutline& outline);

  const VolumeSeries& series() const { return series_; }
  const Grid& grid() const { return series_.grid(); }
  bool has_mask() const { return mask_.has_value(); }
  /// Of a volume, the mask and the pyramid.
  int64_t host_bytes(double finest_mm) const;
  /// What a mask from the other image and a pyramid within it take on top.
  int64_t borrowing_bytes(double finest_mm) const;

  bool is_packed() const { return series_.is_packed() || (mask_ && mask_->is_packed()); }
  void unpack(const Workspace& workspace);
  void use_unpacked(const Workspace& workspace);

  /// Reads a volume into `values`, which the pyramid does not need afterwards.
  registration::Pyramid pyramid(int64_t volume, double finest_mm, registration::Metric metric,
                                registration::Samples& values, std::span<const float> borrowed_mask = {});
  /// The mask, which pyramid() has read, on another grid. `transform` leads from there to this image.
  registration::Samples mask_on(const Grid& other, const Affine& transform) const;

 private:
  /// The mask on the image's grid.
  registration::Samples read_mask() const;

  std::string role_;
  VolumeSeries series_;
  std::optional<VolumeSeries> mask_;
  std::optional<float> padding_;
  registration::Samples mask_values_;
};

}  // namespace twinvox
