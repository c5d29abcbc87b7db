#pragma once

#include "dwi/acquisition/acquisition.h"
#include "dwi/acquisition/pose.h"
#include "dwi/topup/field_engine.h"
#include "dwi/topup/knots.h"
#include "dwi/topup/settings.h"

namespace twinvox {

/// Volumes of one contrast whose phase encodings differ. The memory must outlive what is made of it.
struct EncodedVolumes {
  CentredGrid grid;
  std::span<const float> samples;
  std::vector<Encoding> scans;

  std::span<const float> volume(int64_t n) const { return samples.subspan(n * grid.voxels(), grid.voxels()); }
};

/// The first volume whose phase encoding displaces otherwise than that of volume 0, or else their number.
int64_t first_contrasting(std::span<const Encoding> scans);

struct FieldEstimate {
  SplineField field;               ///< In Hz, where the first volume lies. Without coefficients it is zero.
  std::vector<Pose> to_reference;  ///< From each volume to the first.
  double smoothness = 0;           ///< As Penalty has it, at the last step.
};

/// Finds the field and the movements under which the volumes agree, level by level, by Gauss-Newton steps (Andersson,
/// Skare and Ashburner, NeuroImage 2003, 20:870).
class FieldFit {
 public:
  /// No volume may have a mean of zero or less.
  FieldFit(const EncodedVolumes& volumes, TopupSettings settings);

  FieldEstimate start() const { return {.to_reference = std::vector<Pose>(volumes_.scans.size())}; }
  void refine(const FieldLevel& level, Backend& backend, const Limits& limits, FieldEstimate& estimate) const;

  FieldProblem problem_for(const FieldLevel& level, const FieldEstimate& estimate) const;
  std::array<KnotLine, 3> knots_for(const FieldLevel& level) const;

 private:
  EncodedVolumes volumes_;
  TopupSettings settings_;
  std::vector<float> scaled_;
};

std::vector<EpiWarp> warps_of(std::span<const Pose> to_reference, std::span<const Encoding> scans,
                              const CentredGrid& grid);

}  // namespace twinvox
