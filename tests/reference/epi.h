#pragma once

#include <array>
#include <span>
#include <vector>

#include "core/grid.h"

// Echo-planar distortion in double precision, from its definition and for clarity, not speed.

namespace twinvox::reference {

struct EpiGrid {
  Size3 size;
  Vec3 spacing;

  int64_t voxels() const { return size[0] * size[1] * size[2]; }
  Vec3 position(int64_t offset) const;
  Vec3 index(const Vec3& position) const;
};

/// The cubic spline through the samples, at these indices. It repeats along one axis, and is mirrored along the others.
std::vector<double> interpolated(const Size3& size, std::span<const float> samples, int periodic_axis,
                                 std::span<const Vec3> indices);

struct EpiVolume {
  std::vector<double> parameters;  ///< A row of .eddy_parameters.
  int axis = 1;
  double readout = 0;
  Linear susceptibility;  ///< Hz, over the reference.
};

Vec3 recorded_position(const EpiGrid& grid, const EpiVolume& volume, const Vec3& point);

/// The acquired volume, taken to the reference with cubic splines.
std::vector<double> corrected(const EpiGrid& grid, const EpiVolume& volume, std::span<const float> acquired,
                              bool periodic);

/// The point of the head whose signal is recorded at a position.
struct Source {
  Vec3 point;
  double jacobian = 1;
};
Source source_of(const EpiGrid& grid, const EpiVolume& volume, const Vec3& recorded);

struct Distorted {
  std::vector<double> values;
  std::vector<Vec3> sources;  ///< Indices in the reference.
};
Distorted distorted(const EpiGrid& grid, const EpiVolume& volume, std::span<const float> in_reference);

}  // namespace twinvox::reference
