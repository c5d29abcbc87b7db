#pragma once

#include <array>
#include <span>
#include <vector>

#include "core/range.h"
#include "core/vector.h"

namespace twinvox {

/// In s/mm². Scanners give their b=0 volumes a small b-value, from the imaging gradients.
inline constexpr double max_unweighted_b = 100;
/// Of a ball as large as a human brain. Lengths that suit one are scaled by the radius of the brain in hand.
inline constexpr double human_radius_mm = 70;
/// Fewer describe no tensor. Scanners add one or two to a reversed series, since they insist on a weighted volume.
inline constexpr int64_t fewest_kept_directions = 6;

/// How one volume was acquired.
struct Encoding {
  double b = 0;
  Vec3 gradient;       ///< A unit vector in the scanner's axes; zero if the volume is unweighted.
  int axis = 1;        ///< Of phase encoding.
  double readout = 0;  ///< Seconds, with the sign of the phase encoding: voxels of displacement per Hz.
  /// Of the vector in the table, if it scaled the table's b-value. Vectors that are to go with that table keep it.
  double stated_length = 1;

  bool is_weighted() const { return b > max_unweighted_b; }
};

/// Whether a field displaces both the same way.
inline bool is_encoded_alike(const Encoding& a, const Encoding& b) {
  return a.axis == b.axis && (a.readout > 0) == (b.readout > 0);
}

/// In radians. A gradient and its opposite count as the same.
inline double gradient_angle(const Vec3& a, const Vec3& b) {
  return std::atan2(norm(cross(a, b)), std::abs(dot(a, b)));
}

/// The five spherical harmonics of order 2, in which the signal of a tensor varies with the direction.
inline std::array<double, 5> even_harmonics(const Vec3& g) {
  const double root = std::sqrt(3);
  return {1.5 * g.z * g.z - 0.5, root / 2 * (g.x * g.x - g.y * g.y), root * g.x * g.y, root * g.x * g.z,
          root * g.y * g.z};
}

struct Shell {
  double b = 0;  ///< The mean.
  std::vector<int64_t> volumes;

  bool is_weighted() const { return b > max_unweighted_b; }
};

/// By rising b, with the unweighted volumes first. The b-values of a shell lie within `width` of each other.
std::vector<Shell> find_shells(const std::vector<Encoding>& scans, double width);

/// Joins shells that are too small to have a reliable mean image to their neighbours.
std::vector<Shell> merge_small_shells(std::vector<Shell> shells);

/// The place in `shells` of each volume.
std::vector<int> shell_numbers(const std::vector<Shell>& shells);

/// What the lengths of a table's vectors mean.
enum class VectorLengths {
  nothing,        ///< They are alike within each shell.
  shells,         ///< The b-values are those of unit vectors, and shorter ones stand for b × length².
  unclear,        ///< They differ within a shell, and the longest is not 1.
  short_of_unit,  ///< Alike, and below 1, as those of a lower shell may be that is stored by itself.
};
VectorLengths meaning_of_lengths(std::span<const Encoding> scans, std::span<const Vec3> vectors);

/// The slices that are excited together.
using SliceGroups = std::vector<std::vector<int64_t>>;

/// If no groups are known, each slice is taken to be excited by itself.
inline SliceGroups or_single_slices(SliceGroups groups, int64_t slices) {
  for (int64_t slice = groups.empty() ? 0 : slices; slice < slices; ++slice) groups.push_back({slice});
  return groups;
}

}  // namespace twinvox
