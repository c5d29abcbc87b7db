#pragma once

#include "registration/deformable/deform.h"
#include "registration/linear/register.h"

namespace twinvox::registration {

/// Each may be left out.
struct DeformableOutputs {
  std::optional<ResampledSeries> resampled;  ///< The moving image on the fixed grid.
  Sink* warp = nullptr;                      ///< On the fixed grid.
  Sink* inverse_warp = nullptr;              ///< On the moving grid.
  Sink* jacobian = nullptr;
  OverlaySink overlay;
};

/// Registers two volumes affinely, and then deforms one. The units are those two stages and the outputs.
class RegisterDeformable final : public Operation {
 public:
  static constexpr int64_t affine_unit = 0, deformation_unit = 1, output_unit = 2;

  RegisterDeformable(RegisteredSeries fixed, RegisteredSeries moving, const RegisterSettings& settings,
                     const DeformationSettings& deformation, DeformableOutputs outputs, Findings& findings);

  void preload() override { pair_.load(0); }
  void compute(Range units, const Context& context) override;
  void finish(const Context& context) override;
  bool resume(const RangeSet& finished, const Store& store) override;
  Box written_by(Range units, const Sink& sink) const override;

  // After finish().

  const Fit& affine_fit() const { return fit_; }
  /// The whole transform.
  DisplacementField field();
  /// Where it takes some of the voxels that were compared, as indices of the moving image.
  std::string landmarks_text() const;

 private:
  void recall(const Store& store, int64_t units);
  void write_outputs(const Context& context);

  RegisteredPair pair_;
  DeformationSettings settings_;
  DeformableOutputs outputs_;
  Findings& findings_;
  Fit fit_;
  std::optional<DeformationFit> deformed_;
};

}  // namespace twinvox::registration
