#pragma once

#include <vector>

#include "core/range.h"
#include "core/vector.h"

namespace twinvox {

inline constexpr double max_unweighted_b = 100;

/// How one volume was acquired.
struct Encoding {
  double b = 0;
  Vec3 gradient;       ///< A unit vector in the scanner's axes; zero if the volume is unweighted.
  int axis = 1;        ///< Of phase encoding.
  double readout = 0;  ///< Seconds, with the sign of the phase encoding: voxels of displacement per Hz.

  bool is_weighted() const { return b > max_unweighted_b; }
};

struct Shell {
  double b = 0;  ///< The mean.
  std::vector<int64_t> volumes;

  bool is_weighted() const { return b > max_unweighted_b; }
};

/// By rising b, with the unweighted volumes first. The b-values of a shell lie within `width` of each other.
std::vector<Shell> find_shells(const std::vector<Encoding>& scans, double width);

/// Joins shells that are too small to have a reliable mean image to their neighbours.
std::vector<Shell> pool_small_shells(std::vector<Shell> shells);

/// The place in `shells` of each volume.
std::vector<int> shell_numbers(const std::vector<Shell>& shells);

/// The slices that are excited together.
using SliceGroups = std::vector<std::vector<int64_t>>;

}  // namespace twinvox
