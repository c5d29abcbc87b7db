#pragma once

#include <optional>

#include "dwi/checks/agreement.h"
#include "dwi/topup/unwarping.h"
#include "operation/operation.h"

namespace twinvox {

/// Scales a usual schedule to an image of another size than a human head's, and warns of a user's that cannot fit it.
TopupSettings scaled_to_image(TopupSettings settings, const CentredGrid& grid, Findings& findings);

/// What the first `levels` units left in the store.
std::optional<FieldEstimate> field_after(int64_t levels, const Store& store);
/// The same, when it must be there. Throws an InputError if it was fitted to other volumes.
FieldEstimate field_of(const EncodedVolumes& volumes, int64_t levels, const Store& store);

void fit_field_levels(const EncodedVolumes& volumes, const TopupSettings& settings, Range levels,
                      const Context& context);

/// Corrects one volume on the CPU, since the series may fill the GPU. Without a warp it is taken not to have moved.
std::vector<float> unwarped_on_host(const EncodedVolumes& volumes, int64_t volume, std::span<const float> hz,
                                    const std::optional<EpiWarp>& warp = std::nullopt);

/// Throws an InputError if the volume has no signal to fit.
void require_signal(std::span<const float> volume, const std::string& name);

/// What a field makes of the volumes that it was fitted to.
struct FieldResult {
  FieldResult(const EncodedVolumes& volumes, const FieldEstimate& estimate, const Context& context);

  std::string summary() const;
  /// Warns if the field is so small that the volumes may all be encoded alike.
  void check_size(Monitor& monitor) const;
  /// The displacement of some voxels in mm, which is what `verify` compares.
  std::string displacements_text() const;

  SplineField stored;
  std::vector<float> hz;
  std::vector<EpiWarp> warps;
  Unwarper unwarper;
  std::vector<float> corrected;
  std::vector<Agreement> agreements;                    ///< Of each volume with the first.
  double displacement_mm = 0, displacement_voxels = 0;  ///< RMS in the head, about the mean: that may be movement.
  int64_t contrasting;
};

}  // namespace twinvox
