#pragma once

#include "registration/linear/registered_series.h"
#include "registration/resample/resample.h"

namespace twinvox::registration {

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

}  // namespace twinvox::registration
