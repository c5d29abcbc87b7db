#pragma once

#include "registration/linear/registered_pair.h"
#include "registration/resample/resample.h"

namespace twinvox::registration {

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
  RegisteredPair pair_;
  std::optional<ResampledSeries> resampled_;
  OverlaySink overlay_;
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
