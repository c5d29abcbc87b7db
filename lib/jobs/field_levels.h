#pragma once

#include <optional>

#include "dwi/topup/agreement.h"
#include "dwi/topup/unwarping.h"
#include "run/job.h"

// The estimation of a susceptibility field as units of a job: one for each level, counted from zero.

namespace twinvox {

/// What the first `levels` units left in the workspace.
std::optional<FieldEstimate> field_after(int64_t levels, const Workspace& workspace);
/// The same, when it must be there. Throws an InputError if it was fitted to other volumes.
FieldEstimate field_of(const EncodedVolumes& volumes, int64_t levels, const Workspace& workspace);

void fit_field_levels(const EncodedVolumes& volumes, const TopupSettings& settings, Range levels, Backend& backend,
                      const Workspace& workspace, const Limits& limits, Monitor& monitor);

/// Throws an InputError if the volume has no signal to fit.
void require_signal(std::span<const float> volume, const std::string& name);

/// What a field makes of the volumes that it was fitted to.
struct FieldResult {
  FieldResult(const EncodedVolumes& volumes, const FieldEstimate& estimate, Backend& backend, const Limits& limits);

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

inline constexpr const char* displacements_stand_in = "displacements.txt";
inline constexpr Tolerance displacement_tolerance{.rms = 0.01}, unwarped_tolerance{.relative_l2 = 1e-3};

}  // namespace twinvox
