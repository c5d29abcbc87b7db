#pragma once

#include <span>
#include <string>

#include "dwi/acquisition/acquisition.h"
#include "dwi/acquisition/pose.h"
#include "dwi/eddy/settings.h"
#include "maths/epi_warp.h"
#include "numerics/conversions.h"

namespace twinvox {

/// What is estimated for one volume.
struct VolumeParameters {
  Pose pose;                                      ///< From the reference to the volume.
  std::array<double, max_field_terms> eddy_hz{};  ///< In the order of Monomials.
};

std::vector<EpiWarp> warps_of(std::span<const VolumeParameters> parameters, std::span<const Encoding> scans,
                              const CentredGrid& grid);

/// The direction of the gradient in the head.
inline Vec3 gradient_in_head(const VolumeParameters& parameters, const Encoding& scan) {
  return transposed(parameters.pose.matrix) * scan.gradient;
}

/// Volumes whose gradient table was written in one piece.
struct AcquisitionRun {
  std::string name;
  std::vector<int64_t> volumes;
};

/// Everything about a series but its images.
struct EddyProblem {
  EddyProblem(std::vector<Encoding> all_scans, SliceGroups excitations, EddySettings chosen, bool has_field);

  int64_t volumes() const { return std::ssize(scans); }
  bool is_registered(int64_t n) const {
    return settings.registered != (scans[n].is_weighted() ? Registered::unweighted : Registered::weighted);
  }
  /// How many terms the eddy field of a volume has, and the most that any has.
  int terms_of(int64_t n) const {
    return static_cast<int>(scans[n].is_weighted() ? settings.field : settings.unweighted_field);
  }
  int terms() const { return static_cast<int>(std::max(settings.field, settings.unweighted_field)); }
  /// Whether a shell's phase encodings differ in their axis; and in any way that tells a field from a movement.
  bool mixes_axes(const Shell& shell) const;
  bool shows_field(const Shell& shell) const;

  std::vector<Encoding> scans;
  SliceGroups slice_groups;
  EddySettings settings;
  std::vector<Shell> shells;
  std::vector<Shell> merged_shells;  ///< With small ones joined. The estimation works on these.
  std::vector<int> merged_shell_of;
  std::vector<AcquisitionRun> runs;  ///< One for each direction of phase encoding, unless the caller knows better.
  bool is_denoised = false;
  int64_t anchor = 0;  ///< The volume that stays put during estimation: the mask and the field fit it.
};

}  // namespace twinvox
