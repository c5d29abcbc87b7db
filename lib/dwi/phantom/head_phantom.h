#pragma once

#include <span>

#include "dwi/eddy/outliers.h"

namespace twinvox {

struct HeadPhantomSettings {
  CentredGrid grid{{60, 72, 52}, {3, 3, 3}};
  std::vector<double> shells{1000, 2000};
  int64_t directions = 24;  ///< In each shell.
  int64_t multiband = 2;
  int axis = 1;
  bool half_sphere = false;
  bool unshelled = false;        ///< Gives every volume a b-value of its own, up to its shell's.
  bool both_polarities = false;  ///< Repeats the series with the phase encoding reversed.
  double motion = 1;             ///< Scales a drift of 0.1 mm and 0.1° a volume, with some jumps of 0.7.
  double eddy = 1;               ///< Scales eddy fields that displace by about 1 mm at b=1000.
  double field_hz = 0;           ///< The peak of the susceptibility field.
  double dropouts = 0;           ///< The share of weighted excitations that lose signal.
  double snr = 40;               ///< Of unweighted tissue.
  std::uint64_t seed = 1;
  double within = 0;        ///< The size of the nods within a third of the volumes, in mm and degrees.
  double field_change = 0;  ///< The peak change of the susceptibility field, in Hz for each degree of pitch or roll.
  int oversampling =
      1;  ///< Points along the phase-encoding axis that a voxel averages, as real ones do where signal piles up.
};

/// A diffusion series of an analytic head that fills the field of view. Volumes are drawn from formulas, with no
/// interpolation and none of the code that corrects them.
class HeadPhantom {
 public:
  explicit HeadPhantom(HeadPhantomSettings settings);

  const CentredGrid& grid() const { return settings_.grid; }
  const std::vector<Encoding>& scans() const { return scans_; }
  const std::vector<VolumeParameters>& parameters() const { return parameters_; }
  /// As in excitations.h; empty if nothing moves within a volume.
  const std::vector<RigidParameters>& excitation_offsets() const { return excitation_offsets_; }
  const SliceGroups& slice_groups() const { return groups_; }
  /// Marks the slices that lost signal.
  std::vector<SliceScore> dropouts() const;

  /// As the scanner records it.
  void acquire(int64_t volume, std::span<float> samples) const;
  /// As a perfect correction would leave it, without noise.
  void draw_truth(int64_t volume, std::span<float> samples) const;
  std::vector<float> series() const;
  std::vector<std::uint8_t> mask() const;
  std::vector<float> field_hz() const;
  /// For pitch, and then for roll.
  std::vector<float> field_changes() const;

 private:
  void choose_gradients();
  void choose_parameters();
  void choose_excitation_offsets();
  double field_at(const Vec3& point) const;
  std::array<double, 2> field_changes_at(const Vec3& point) const;
  void acquire_slice(int64_t volume, const Pose& pose, int64_t slice, std::span<float> samples) const;
  /// In the head's own units, in which the brain is about the unit ball.
  Vec3 in_head(const Vec3& point) const { return {point.x / radii_.x, point.y / radii_.y, point.z / radii_.z}; }

  HeadPhantomSettings settings_;
  Vec3 radii_;
  double edge_;  ///< The width of boundaries, in the head's units.
  std::vector<Encoding> scans_;
  std::vector<VolumeParameters> parameters_;
  std::vector<RigidParameters> excitation_offsets_;
  SliceGroups groups_;
  std::vector<float> kept_;  ///< The share of its signal that each slice of each volume keeps.
};

}  // namespace twinvox
