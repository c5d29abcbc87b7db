#pragma once

#include "registration/linear/registration.h"
#include "registration/resample/warp.h"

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

  /// From now on, what lies outside a cone beam's field of view is left out too.
  void look_for_field_of_view() { looks_for_field_of_view_ = true; }
  /// The diameter of one that pyramid() has found.
  std::optional<double> field_of_view_mm() const { return field_of_view_mm_; }

  /// Reads a volume into `values`, which the pyramid does not need afterwards. What lies outside a field of view is
  /// NaN.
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
  bool looks_for_field_of_view_ = false;
  std::optional<double> field_of_view_mm_;
};

struct RegisterSettings : Settings {
  std::optional<Affine> initial;
  bool starts_centred = false;
};

/// Of what was compared. The distances are besides the affine transform, and the volumes leave out the outermost 1%.
struct DeformationFigures {
  double mean_mm = 0, largest_mm = 0, least_volume = 1, most_volume = 1;
};

/// What a picture of a registration shows.
struct Overlay {
  const PyramidLevel &fixed, &moving;
  Affine before;
  Fit fit;
  Vec3 through;                            ///< A position in the fixed image to look at.
  std::optional<DisplacementField> field;  ///< The whole transform, if it is deformable.
  std::span<const float> jacobian;         ///< On the field's grid.
  DeformationFigures deformation;
};

/// Sees the first volume.
using OverlaySink = std::function<void(const Overlay&)>;

/// Two images on their way to a rigid or affine fit.
class RegisteredPair {
 public:
  /// Throws an InputError if they do not overlap at the start.
  RegisteredPair(RegisteredSeries fixed, RegisteredSeries moving, const RegisterSettings& settings, Findings& findings);

  const RegisteredSeries& fixed() const { return fixed_; }
  const RegisteredSeries& moving() const { return moving_; }
  double finest_mm() const { return finest_mm_; }
  int64_t host_bytes() const;

  /// Reads a volume of the moving image and makes the pyramids, unless that is done. All that follows needs it.
  void load(int64_t volume);
  Pyramid& fixed_pyramid() { return *fixed_pyramid_; }
  Pyramid& moving_pyramid() { return *moving_pyramid_; }

  /// Also says what is left out of the images.
  Fit fit(const Context& context);
  /// Improves a fit if only one image has a mask, by carrying that to the other.
  void refine_within_mask(Fit& fit, const Context& context);
  Overlay overlay(const Fit& fit);
  /// Ends the use of the volume, and returns its values if they are still as they were read.
  Samples unload();

 private:
  bool has_one_mask() const { return fixed_.has_mask() != moving_.has_mask(); }
  void choose_start();
  Affine start() const;
  bool refine_once(Fit& fit, const Context& context);

  RegisteredSeries fixed_, moving_;
  RegisterSettings settings_;
  double finest_mm_;
  Affine start_;
  std::optional<Pyramid> fixed_pyramid_, moving_pyramid_;
  Samples moving_values_;
  int64_t loaded_volume_ = 0;
};

}  // namespace twinvox::registration
