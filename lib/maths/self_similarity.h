#pragma once

#include "maths/deformation_steps.h"

// Self-similarity context (Heinrich, Jenkinson, Papież, Brady and Schnabel, MICCAI 2013, 8149:187): a voxel is
// described by how alike the patches around its six neighbours are, which holds across contrasts.

namespace twinvox::registration {

/// Twelve similarities from 0 to 255, and zeros that make it one load.
struct alignas(16) Descriptor {
  static constexpr int used = 12, stored = 16;
  std::uint8_t values[stored];
};

/// The twelve pairs of neighbours lie along six diagonals, two to each.
inline constexpr int diagonals = 6;

struct Diagonal {
  Int3 first, second;  ///< The neighbours that one pair joins. The other pair joins their opposites.

  TWINVOX_HOST_DEVICE explicit Diagonal(int number)
      : first(Int3{}.with(number % 3, 1)), second(Int3{}.with((number + 1) % 3, number < 3 ? 1 : -1)) {}
};

TWINVOX_HOST_DEVICE int confined_offset(Int3 voxel, Int3 step, Int3 size) {
  return (clamped(voxel.z + step.z, 0, size.z - 1) * size.y + clamped(voxel.y + step.y, 0, size.y - 1)) * size.x +
         clamped(voxel.x + step.x, 0, size.x - 1);
}

/// Writes a volume for each diagonal.
struct SquareDifferences {
  static constexpr int cost = 4;
  Int3 size;
  const float* values;
  float* squares;

  TWINVOX_HOST_DEVICE void operator()(Int3 voxel, int offset) const {
    TWINVOX_UNROLL
    for (int number = 0; number < diagonals; ++number) {
      const Diagonal pair(number);
      const float difference =
          values[confined_offset(voxel, pair.first, size)] - values[confined_offset(voxel, pair.second, size)];
      squares[number * size.product() + offset] = difference * difference;
    }
  }
};

/// From those volumes, once they are summed over patches.
struct Describe {
  static constexpr int cost = 16;
  Int3 size;
  const float* distances;
  float floor;  ///< Is added to their mean, so that what is flat stays alike.
  Descriptor* descriptors;

  TWINVOX_HOST_DEVICE void operator()(Int3 voxel, int offset) const {
    float own[Descriptor::used], least = INFINITY, total = 0;
    TWINVOX_UNROLL
    for (int k = 0; k < Descriptor::used; ++k) {
      const auto [a, b] = Diagonal(k / 2);
      const Int3 step = k % 2 == 0 ? Int3{} : Int3{-a.x - b.x, -a.y - b.y, -a.z - b.z};
      own[k] = distances[k / 2 * size.product() + confined_offset(voxel, step, size)];
      least = own[k] < least ? own[k] : least;
      total += own[k];
    }
    const float scale = 1 / (total / Descriptor::used - least + floor);
    Descriptor descriptor{};
    TWINVOX_UNROLL
    for (int k = 0; k < Descriptor::used; ++k) {
      // Near to exp(−x), and cheaper.
      const float root = 1 / (1 + 0.25F * scale * (own[k] - least)), square = root * root;
      // NOLINTNEXTLINE(bugprone-incorrect-roundings): it is positive, and lround would not vectorise.
      descriptor.values[k] = static_cast<std::uint8_t>(255 * square * square + 0.5F);
    }
    descriptors[offset] = descriptor;
  }
};

/// Writes the weighted squared distance between a fixed descriptor and the moving ones at its shift, and replaces the
/// shift by `scale` times the derivatives of that.
struct CompareDescriptors {
  static constexpr int cost = 16;
  Shifts shifts;
  const Descriptor *fixed, *moving;
  const float* weights;
  float scale;
  float* costs;

  TWINVOX_HOST_DEVICE void operator()(Int3 voxel, int offset) const {
    const float weight = weights[offset];
    if (weight == 0) {
      costs[offset] = 0;
      return shifts.set(offset, {});
    }
    const Cell cell = shifts.cell(voxel, offset);
    const int row = shifts.moving_size.x, plane = row * shifts.moving_size.y;
    Descriptor corners[8];
    TWINVOX_UNROLL
    for (int k = 0; k < 8; ++k) corners[k] = moving[cell.offset + k % 2 + k / 2 % 2 * row + k / 4 * plane];
    const Descriptor own = fixed[offset];
    // A sum for each place in the descriptor, so that the CPU takes them all at once.
    float sums[4][Descriptor::stored];
    TWINVOX_UNROLL_ON_GPU
    for (int k = 0; k < Descriptor::stored; ++k) {
      const Blended<Float3> sample = blend_corners(
          cell.fraction, [&](int x, int y, int z) { return static_cast<float>(corners[x + 2 * y + 4 * z].values[k]); });
      const float error = sample.value - own.values[k];
      sums[0][k] = error * sample.slope.x;
      sums[1][k] = error * sample.slope.y;
      sums[2][k] = error * sample.slope.z;
      sums[3][k] = error * error;
    }
    const auto total = [&](int which) {
      const auto third = [&](int k) { return sums[which][k] + sums[which][k + 4] + sums[which][k + 8]; };
      return (third(0) + third(2)) + (third(1) + third(3));
    };
    costs[offset] = weight * total(3);
    shifts.set(offset, 2 * scale * weight *
                           Float3{cell.is_free.x * total(0), cell.is_free.y * total(1), cell.is_free.z * total(2)});
  }
};

}  // namespace twinvox::registration
