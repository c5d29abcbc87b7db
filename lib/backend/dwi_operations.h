#pragma once

#include <array>
#include <compare>
#include <map>
#include <memory>
#include <ranges>
#include <span>
#include <vector>

#include "backend/backend.h"
#include "core/range.h"
#include "maths/epi_residual.h"

namespace twinvox {

/// Offsets within one padded volume fit in 32 bits, which halves the cost of the arithmetic on them.
inline constexpr int64_t max_volume_voxels = int64_t{1} << 27;
inline constexpr int64_t max_volume_axis = 4096;

/// Acquired volumes, and what is known on the grid of the reference. The memory must outlive the engine.
struct SeriesView {
  CentredGrid grid;
  int64_t volumes = 0;
  std::span<const float> samples;
  std::span<const std::uint8_t> mask_distance;  ///< Steps from each voxel to the mask.
  std::span<const float> field;                 ///< As susceptibility_at() reads it, or empty.
  /// Whether corrections may have slice warps, and changes of the field. Each takes memory.
  bool moves_within = false, field_changes = false;

  std::span<const float> volume(int64_t n) const { return samples.subspan(n * grid.voxels(), grid.voxels()); }
};

struct SliceId {
  int64_t volume = 0, slice = 0;
  auto operator<=>(const SliceId&) const = default;
};

/// Slices that stand in for acquired ones.
using ReplacedSlices = std::map<SliceId, std::vector<float>>;

template <typename SomeSlices>
auto replaced_slices_of(SomeSlices& replaced_slices, int64_t volume) {
  return std::ranges::subrange(replaced_slices.lower_bound({volume, 0}), replaced_slices.lower_bound({volume + 1, 0}));
}

struct Correction {
  std::vector<EpiWarp> warps;  ///< One for each volume.
  Interpolator interpolator = cubic_interpolator();
  bool periodic = true;           ///< Along the phase-encoding axis; otherwise mirrored.
  std::array<Taps, 3> smoothing;  ///< Of the acquired volumes, after slices are replaced.
  int reach = corrected_reach;    ///< Voxels further from the mask become zero.
  bool wrapped_is_missed = true;  ///< Whether a voxel beyond the end of the phase-encoding axis counts as missed.

  /// Volumes × slices, or empty. `warps` then hold the mean poses, and no phase encoding may cross the slices.
  std::vector<EpiWarp> slice_warps;
  bool is_guided = false;  ///< Whether the working series holds predictions, which fill the gaps between such slices.
  std::vector<float> field_changes;  ///< As Susceptibility reads them, or empty.
  bool undoes_susceptibility = true;

  /// From the engine's copies of the series' field and of `field_changes`.
  Susceptibility susceptibility(const float* hz, const float* changes) const {
    return {undoes_susceptibility ? hz : nullptr, field_changes.empty() ? nullptr : changes};
  }
  /// The filters that turn an acquired volume into spline coefficients.
  std::array<Taps, 3> acquired_prefilters() const {
    return {interpolator.prefilter, interpolator.prefilter, slice_warps.empty() ? interpolator.prefilter : Taps{}};
  }
  bool smooths() const { return smoothing[0].radius + smoothing[1].radius + smoothing[2].radius > 0; }
};

struct GroupMeans {
  std::vector<float> means;    ///< One volume for each group.
  std::vector<float> samples;  ///< Volumes × the voxels asked for.
};

/// A series on a backend, with a second one of the same size to work in. Each call continues from the one before.
class SeriesEngine {
 public:
  virtual ~SeriesEngine() = default;

  /// Fills the working series with the volumes, taken to the reference. `replaced_slices` stand in for theirs, and must
  /// last until the next call of this function. Returns 1 for each voxel within reach that some volume missed.
  virtual std::vector<std::uint8_t> correct(const Correction& correction, const ReplacedSlices& replaced_slices) = 0;

  /// Gives each working voxel that its volume did not see the mean of the group's volumes that did.
  /// `groups` numbers each volume's group from zero, and `voxels` ascends.
  virtual GroupMeans group_means(std::span<const int> groups, std::span<const int64_t> voxels) = 0;

  /// Replaces each working volume by a weighted sum of all; `weights` has a row for each.
  virtual void mix(std::span<const float> weights) = 0;

  /// Takes each working volume back to where it was acquired and compares it with the acquired one, whose slices are
  /// replaced only if it is smoothed. Returns volumes × slices × product_count(terms) sums; `terms` is 0, 4, 10 or 20.
  virtual std::vector<float> compare(int terms) = 0;

  /// These slices, which ascend, of the working volumes as they would be acquired. NaN far from the mask.
  virtual ReplacedSlices render(std::span<const SliceId> slices) = 0;

  virtual void read(Range volumes, std::span<float> samples) = 0;

  /// Whether part of the series lies on the host for want of device memory.
  virtual bool streams() const { return false; }
};

class DwiOperations {
 public:
  virtual ~DwiOperations() = default;

  /// What does not fit in `device_bytes` stays on the host and passes through the device in pieces.
  virtual std::unique_ptr<SeriesEngine> open(const SeriesView& series, int64_t device_bytes) = 0;
};

/// Calls `use.template operator()<terms>()`.
template <typename Use>
void with_field_terms(int terms, Use&& use) {
  if (terms == 0) return use.template operator()<0>();
  if (terms == 4) return use.template operator()<4>();
  if (terms == 10) return use.template operator()<10>();
  use.template operator()<max_field_terms>();
}

}  // namespace twinvox
