#pragma once

#include <functional>
#include <optional>

#include "run/job.h"
#include "topup/unwarping.h"

// The estimation of a susceptibility field as units of a job: one for each level, counted from zero.

namespace twinvox {

/// What the first `levels` units left in the workspace.
std::optional<FieldEstimate> field_after(int64_t levels, const Workspace& workspace);

void fit_field_levels(const EncodedVolumes& volumes, const TopupSettings& settings, Range levels, Backend& backend,
                      const Workspace& workspace, const Limits& limits, Monitor& monitor);

/// Throws an InputError if a volume, of which `name_of` gives the name, has no signal to fit.
void require_signal(const EncodedVolumes& volumes, const std::function<std::string(int64_t)>& name_of);

/// What a field makes of the volumes that it was fitted to.
struct FieldResult {
  FieldResult(const EncodedVolumes& volumes, const FieldEstimate& estimate, Backend& backend, const Limits& limits);

  /// Says how well the volumes agree now, and warns if the fit cannot be trusted.
  void report(Monitor& monitor) const;
  /// The displacement of some voxels in mm, which is what `verify` compares.
  std::string displacements_text() const;

  SplineField stored;
  std::vector<float> hz;
  std::vector<EpiWarp> warps;
  Unwarper unwarper;
  std::vector<float> corrected;
  double agreement_before, agreement_after = 0;
};

inline constexpr const char* displacements_stand_in = "displacements.txt";
inline constexpr Tolerance displacement_tolerance{.max_absolute = 0.01}, unwarped_tolerance{.relative_l2 = 1e-3};

}  // namespace twinvox
