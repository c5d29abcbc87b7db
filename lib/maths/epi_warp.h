#pragma once

#include "maths/spline.h"

// How an echo-planar volume is displaced. A point of the head at `reference` moves rigidly to `scanner`, and is
// recorded further along the phase-encoding axis, in proportion to the off-resonance field there. This is the
// model of Andersson and Sotiropoulos (2016).

namespace twinvox {

/// A value and its derivative in one direction.
struct Sloped {
  float value = 0, slope = 0;
};

TWINVOX_HOST_DEVICE Sloped operator*(Sloped a, Sloped b) {
  return {a.value * b.value, a.value * b.slope + a.slope * b.value};
}

inline constexpr int max_field_terms = 20;

/// The terms of the eddy-current field by rising order. The first 4, 10 and 20 make the three models.
template <typename T>
struct Monomials {
  TWINVOX_HOST_DEVICE Monomials(T one, T x, T y, T z)
      : terms{one,       x,         y,         z,         x * x,     y * y,     z * z,
              x * y,     x * z,     y * z,     x * x * x, y * y * y, z * z * z, x * x * y,
              x * x * z, y * y * x, y * y * z, z * z * x, z * z * y, x * y * z} {}
  T terms[max_field_terms];
};

TWINVOX_HOST_DEVICE Monomials<Sloped> sloped_monomials(Float3 at, Float3 direction) {
  return {{1, 0}, {at.x, direction.x}, {at.y, direction.y}, {at.z, direction.z}};
}

struct EpiWarp {
  Float3 rotation[3] = {{1, 0, 0}, {0, 1, 0}, {0, 0, 1}};  ///< By rows.
  Float3 translation;
  int axis = 1;           ///< Of phase encoding.
  Float3 along{0, 1, 0};  ///< The same, as a unit vector.
  float mm_per_hz = 0;    ///< Signed.
  float eddy_hz[max_field_terms] = {};
  float pitch = 0, roll = 0;  ///< In degrees, since the susceptibility field was measured.

  TWINVOX_HOST_DEVICE Float3 to_scanner(Float3 reference) const {
    return Float3{dot(rotation[0], reference), dot(rotation[1], reference), dot(rotation[2], reference)} + translation;
  }
  TWINVOX_HOST_DEVICE Float3 rotated_back(Float3 v) const {
    return v.x * rotation[0] + v.y * rotation[1] + v.z * rotation[2];
  }
  TWINVOX_HOST_DEVICE Float3 to_reference(Float3 scanner) const { return rotated_back(scanner - translation); }

  /// In Hz, with its slope along the phase-encoding axis.
  TWINVOX_HOST_DEVICE Sloped eddy_field(Float3 scanner) const {
    const Monomials<Sloped> basis = sloped_monomials(scanner, along);
    Sloped sum;
    TWINVOX_UNROLL
    for (int k = 0; k < max_field_terms; ++k) {
      sum.value += eddy_hz[k] * basis.terms[k].value;
      sum.slope += eddy_hz[k] * basis.terms[k].slope;
    }
    return sum;
  }
};

/// The susceptibility field at a voxel of the reference, from four volumes: Hz, and its gradient in Hz/mm.
TWINVOX_HOST_DEVICE Sloped susceptibility_at(const float* field, std::int64_t offset, const CentredGrid& grid,
                                             const EpiWarp& warp) {
  const std::int64_t voxels = grid.voxels();
  const Float3 gradient{field[offset + voxels], field[offset + 2 * voxels], field[offset + 3 * voxels]};
  return {field[offset], dot(gradient, warp.rotated_back(warp.along))};
}

/// The susceptibility field of a head that may have rotated.
struct Susceptibility {
  const float* hz = nullptr;       ///< As susceptibility_at() reads it, or null.
  const float* changes = nullptr;  ///< Two volumes: Hz for each degree of pitch and of roll. May be null.

  TWINVOX_HOST_DEVICE Sloped at(const EpiWarp& warp, const CentredGrid& grid, Int3 voxel) const {
    if (hz == nullptr) return {};
    const std::int64_t offset = offset_of(voxel, grid.size);
    const Sloped measured = susceptibility_at(hz, offset, grid, warp);
    if (changes == nullptr) return measured;
    const auto change = [&](std::int64_t at) {
      return warp.pitch * changes[at] + warp.roll * changes[at + grid.voxels()];
    };
    const auto slope = [&](int axis) {
      const std::int64_t stride = stride_of(axis, grid.size);
      const int before = voxel[axis] > 0 ? 1 : 0, after = voxel[axis] + 1 < grid.size[axis] ? 1 : 0;
      return (change(offset + after * stride) - change(offset - before * stride)) /
             ((before + after) * grid.step(axis));
    };
    return {measured.value + change(offset),
            measured.slope + dot({slope(0), slope(1), slope(2)}, warp.rotated_back(warp.along))};
  }

  /// Trilinear, and without the slope. There must be a field.
  TWINVOX_HOST_DEVICE float between(const EpiWarp& warp, const CentredGrid& grid, Float3 index) const {
    const float measured = sample_linear(hz, grid.size, index);
    if (changes == nullptr) return measured;
    return measured + warp.pitch * sample_linear(changes, grid.size, index) +
           warp.roll * sample_linear(changes + grid.voxels(), grid.size, index);
  }
};

struct Recorded {
  Float3 index;        ///< In the acquired volume.
  float jacobian = 1;  ///< How far the signal was spread.
};

TWINVOX_HOST_DEVICE Recorded recorded_from(const EpiWarp& warp, const CentredGrid& grid, Float3 reference,
                                           Sloped susceptibility) {
  const Float3 scanner = warp.to_scanner(reference);
  const Sloped eddy = warp.eddy_field(scanner);
  return {grid.index(scanner + (warp.mm_per_hz * (eddy.value + susceptibility.value)) * warp.along),
          1 + warp.mm_per_hz * (eddy.slope + susceptibility.slope)};
}

TWINVOX_HOST_DEVICE Recorded recorded_at(const EpiWarp& warp, const CentredGrid& grid, Int3 voxel,
                                         Sloped susceptibility) {
  return recorded_from(warp, grid, grid.position(voxel), susceptibility);
}

/// Whether an index lies beyond the outermost voxel centres by more than rounding, which is where eddy masks.
TWINVOX_HOST_DEVICE bool is_missed(Float3 index, const EpiWarp& warp, const CentredGrid& grid, bool wrapped_is_missed) {
  constexpr float relative_rounding = 2e-7F;  // A few roundings of a float.
  const float rounding = relative_rounding * dot(grid.centre(), {1, 1, 1});
  return grid.excess(index, Float3{1, 1, 1} - (wrapped_is_missed ? 0.0F : 1.0F) * warp.along) > rounding;
}

/// Brings an index into the volume: wrapped or mirrored along the phase-encoding axis, else to the nearest face.
TWINVOX_HOST_DEVICE Float3 folded(Float3 index, const EpiWarp& warp, const CentredGrid& grid, bool periodic) {
  const float at = dot(index, warp.along);
  const float last = 2 * dot(grid.centre(), warp.along);
  const float wrapped = at - (last + 1) * std::floor((at + 0.5F) / (last + 1));
  const float mirrored = last - std::fabs(last - std::fabs(at));
  const float wraps = periodic ? 1 : 0;  // GCC vectorises a product, and no choice by a bool.
  return grid.confined(index + (wraps * wrapped + (1 - wraps) * mirrored - at) * warp.along);
}

/// Whether the volume saw this voxel of the reference. What leaves along the phase-encoding axis comes back.
TWINVOX_HOST_DEVICE bool sees(const EpiWarp& warp, const CentredGrid& grid, Int3 voxel) {
  constexpr float reach_voxels = 0.25F;  // Half way from the outermost centres to the faces.
  return grid.excess(grid.index(warp.to_scanner(grid.position(voxel))), Float3{1, 1, 1} - warp.along) <= reach_voxels;
}

/// Inverts the displacement on the phase-encoding line that starts at `first`: writes to `shifts`, for each voxel of
/// the line, how many voxels further its signal came from. Marching along the line copes with any pile-up.
TWINVOX_HOST_DEVICE void invert_line(const EpiWarp& warp, const CentredGrid& grid, Susceptibility field, Int3 first,
                                     float* shifts) {
  constexpr float least_advance = 0.05F;
  const int count = grid.size[warp.axis];
  const float step = grid.step(warp.axis), length = step * count;
  const Float3 start = grid.position(first);

  // Along a line the eddy field is a cubic, which its values and slopes at the two ends fix.
  const Sloped near = warp.eddy_field(start), far = warp.eddy_field(start + length * warp.along);
  const float rise = far.value - near.value, linear = length * near.slope;
  const float cubic = linear + length * far.slope - 2 * rise, quadratic = rise - linear - cubic;
  const Float3 origin = grid.index(warp.to_reference(start));
  const Float3 heading = grid.index(warp.to_reference(start + length * warp.along)) - origin;
  const float per_voxel = 1.0F / count, voxels_per_hz = warp.mm_per_hz / step;

  float* out = shifts + offset_of(first, grid.size);
  const std::int64_t stride = stride_of(warp.axis, grid.size);
  int next = 0;
  float before = 0;
  for (int source = 0; source < count; ++source) {
    const float t = source * per_voxel;
    float hz = ((cubic * t + quadratic) * t + linear) * t + near.value;
    if (field.hz != nullptr) hz += field.between(warp, grid, origin + t * heading);
    float lands = source + voxels_per_hz * hz;
    if (source > 0 && lands < before + least_advance) lands = before + least_advance;
    const float per_landing = source > 0 ? 1 / (lands - before) : 1;
    for (; next < count && next <= lands; ++next) out[next * stride] = (source - next) - (lands - next) * per_landing;
    before = lands;
  }
  for (; next < count; ++next) out[next * stride] = (count - 1) - before;
}

/// Where in the scanner the signal of an acquired voxel came from.
TWINVOX_HOST_DEVICE Float3 source_of(const EpiWarp& warp, const CentredGrid& grid, Int3 voxel, float shift) {
  return grid.position(voxel) + (shift * dot(grid.spacing, warp.along)) * warp.along;
}

/// The inverse of the Jacobian, at an acquired voxel.
TWINVOX_HOST_DEVICE float density_at(const EpiWarp& warp, const CentredGrid& grid, const float* shifts, Int3 voxel) {
  const float* shift = shifts + offset_of(voxel, grid.size);
  const std::int64_t stride = stride_of(warp.axis, grid.size);
  const bool inner = voxel[warp.axis] > 0 && voxel[warp.axis] + 1 < grid.size[warp.axis];
  return inner ? 1 + 0.5F * (shift[stride] - shift[-stride]) : 1;
}

}  // namespace twinvox
