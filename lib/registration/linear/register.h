#pragma once

#include "operation/operation.h"
#include "registration/linear/registration.h"
#include "registration/resample/resample.h"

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
  int64_t borrowing_bytes(double finest_mm) const {
    return 4 * grid().samples() + pyramid_bytes(grid(), finest_mm, true);
  }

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

struct RegisterSettings : Settings {
  std::optional<Affine> initial;
  bool starts_centred = false;
};

/// Sees the first volume's pyramids, the transforms before and after, and a position in the fixed image to look at.
using OverlaySink = std::function<void(const PyramidLevel& fixed, const PyramidLevel& moving, const Affine& before,
                                       const Affine& after, const Vec3& through)>;

/// Rigid or affine registration. The units are the volumes of the moving image. Each is registered by itself, from the
/// same start.
class Register final : public Operation {
 public:
  /// `resampled` takes the moving image to the fixed grid. It and `overlay` may be empty.
  Register(RegisteredSeries fixed, RegisteredSeries moving, const RegisterSettings& settings,
           std::optional<ResampledSeries> resampled, OverlaySink overlay, Findings& findings);

  void preload() override;
  void compute(Range units, const Context& context) override;
  void finish(const Context& context) override;
  bool resume(const RangeSet& finished, const Store& store) override;
  Box written_by(Range units, const Sink& sink) const override;

  /// After finish(): one for each volume.
  const std::vector<Fit>& fits() const { return fits_; }

 private:
  bool has_one_mask() const { return fixed_.has_mask() != moving_.has_mask(); }
  void choose_start();
  void load(int64_t volume);
  bool refine_within_mask(Fit& fit, int64_t volume, const Context& context);
  Fit fit_volume(int64_t volume, const Context& context);

  RegisteredSeries fixed_, moving_;
  RegisterSettings settings_;
  std::optional<ResampledSeries> resampled_;
  OverlaySink overlay_;
  double finest_mm_;
  Affine start_;
  std::optional<Pyramid> fixed_pyramid_, moving_pyramid_;
  Samples moving_values_;
  int64_t loaded_volume_ = 0;
  std::vector<Fit> fits_;
};

// What a registration says of the volumes that it has fitted.

/// Whether announce_fits() would not warn of it.
bool is_reliable(const Fit& fit);

/// Tells the user each shift of `centre` and each rotation, and warns of a fit that may be wrong.
void announce_fits(std::span<const Fit> fits, const Vec3& centre, Monitor& monitor);

/// The same as a table with a heading, separated by tabs.
std::string parameters_text(std::span<const Fit> fits, const Vec3& centre);

/// Where the corners of the fixed grid fall, as indices of the moving one.
std::string corners_text(std::span<const Fit> fits, const Grid& fixed, const Grid& moving);

}  // namespace twinvox::registration
