#pragma once

#include <cstdint>

#include "maths/backprojection.h"
#include "maths/weighted_rows.h"

// The weighted backprojection of Stierstorfer et al. (2004), from views that are rebinned to wedges (see ct::Helix).

namespace twinvox {

/// The fan of rays behind one column of a wedge.
struct WedgeColumn {
  float lift = 0;         ///< Of its source, above that of the middle column.
  float row_height = 0;   ///< Where it passes the axis.
  float convergence = 0;  ///< How much of that height is lost for each unit towards the source.
};

/// The wedges that share one direction, or its opposite. They lie half a turn apart.
struct WedgeDirection {
  float across_x = 0, across_z = 0;    ///< For even half turns: the way in which columns rise, in columns per unit.
  float towards_x = 0, towards_z = 0;  ///< The same: the way to the source.
  float height = 0;                    ///< Of the middle column's source, in half turn 0.
  int first = 0, end = 0;              ///< The half turns that are held.
};

/// What BackprojectHelix works on.
struct HelixWork {
  static constexpr int tile_side = 16;  ///< Neighbouring calls make up a square, and so read the same few columns.
  /// Below this sum of weights a direction fades out, so that rounding does not decide whether a voxel sees it.
  static constexpr float least_weight = 1e-3F;

  /// Times the weights of their rows. They lie column by column, with a column of zeros on either side of each wedge.
  const float* filtered;
  const float* row_weights;
  std::int64_t column_stride, direction_stride, half_turn_stride;
  int columns, rows;
  float first_row;  ///< How many rows lie between the source's height and row 0.
  float half_turn_rise;
  const WedgeColumn* fans;
  const WedgeDirection* directions;
  int direction_count;

  float* voxels;
  Int3 size;
  std::int64_t stride_x, stride_y, stride_z;
  Float3 origin, step_x, step_y, step_z;  ///< step_y points up the axis.
};

/// The runs of BackprojectHelix. A GPU keeps one in registers. On a CPU a longer one spreads the cost of finding its
/// columns, and is taken a vector at a time.
inline constexpr int gpu_helix_run = 16, cpu_helix_run = 128;

/// Adds some directions to `Run` voxels that follow each other along y. With more than one, y must be the rotation
/// axis, so that they share their columns.
template <int Run>
struct BackprojectHelix : HelixWork {
  static constexpr int cost = 32 * Run;  ///< Each voxel takes some tens of samples.

  TWINVOX_HOST_DEVICE int tiles_along_x() const { return (size.x + tile_side - 1) / tile_side; }
  /// What to run it over.
  Int3 calls() const {
    return {tile_side * tile_side, tiles_along_x() * ((size.z + tile_side - 1) / tile_side), (size.y + Run - 1) / Run};
  }

  TWINVOX_HOST_DEVICE void operator()(Int3 call, int /*offset*/) const {
    const int x = call.y % tiles_along_x() * tile_side + call.x % tile_side, y = call.z * Run;
    const int z = call.y / tiles_along_x() * tile_side + call.x / tile_side;
    if (x >= size.x || z >= size.z) return;
    const Float3 start =
        origin + static_cast<float>(x) * step_x + static_cast<float>(y) * step_y + static_cast<float>(z) * step_z;
    const int slices = size.y - y < Run ? size.y - y : Run;
    const int length = is_long ? (slices + row_lanes - 1) / row_lanes * row_lanes : Run;

    float sums[Run] = {}, values[Run] = {}, weights[Run] = {};
    for (int direction = 0; direction < direction_count; ++direction) {
      add_half_turns(start, length, direction, 0, values, weights);
      add_half_turns(start, length, direction, 1, values, weights);
      for (int slice = 0; slice < length; ++slice) {
        sums[slice] += values[slice] / (weights[slice] > least_weight ? weights[slice] : least_weight);
        values[slice] = weights[slice] = 0;
      }
    }
    float* line = voxels + x * stride_x + y * stride_y + z * stride_z;
    for (int slice = 0; slice < length; ++slice) {
      if (slice < slices) line[slice * stride_y] += sums[slice];
    }
  }

 private:
  /// Whether to skip the parts of a run that a wedge misses. Registers cannot be indexed like that.
  static constexpr bool is_long = Run > gpu_helix_run;

  /// Every second half turn, from 0 or from 1. These see the run in the same column, and at the same scale.
  TWINVOX_HOST_DEVICE void add_half_turns(Float3 start, int length, int direction, int parity, float* values,
                                          float* weights) const {
    const WedgeDirection& way = directions[direction];
    const float side = parity == 0 ? 1.0F : -1.0F;
    // Counted from the zeros before the first column, so that it is positive.
    const float place =
        side * (start.x * way.across_x + start.z * way.across_z) + 0.5F * static_cast<float>(columns + 1);
    if (!(place > 0 && place < static_cast<float>(columns + 1))) return;
    const auto column = static_cast<int>(place);
    const float across = place - static_cast<float>(column);
    const WedgeColumn &left = fans[column], &right = fans[column + 1];
    const float nearer = side * (start.x * way.towards_x + start.z * way.towards_z);
    const float left_height = left.row_height - nearer * left.convergence;
    const float row_height = left_height + across * (right.row_height - nearer * right.convergence - left_height);
    if (!(row_height > min_depth * left.row_height)) return;

    // Heights above the run's start: of the source in half turn 0, and of where its wedge has faded out.
    const float source = way.height + left.lift + across * (right.lift - left.lift) - start.y;
    const float bottom = source + (first_row - 1) * row_height,
                top = bottom + static_cast<float>(rows + 1) * row_height;
    const float per_height = 1 / row_height, spacing = step_y.y * per_height, per_rise = 1 / half_turn_rise;
    const int first = whole_within(1 - top * per_rise, way.first, way.end);
    const int end = whole_within(1 + (static_cast<float>(length - 1) * step_y.y - bottom) * per_rise, 0, way.end);
    const float* wedges = filtered + direction * direction_stride + (column - 1) * column_stride;
    for (int half_turn = first + ((first ^ parity) & 1); half_turn < end; half_turn += 2) {
      const float* pixels = wedges + half_turn * half_turn_stride;
      const WeightedRows line{pixels, pixels + column_stride, row_weights, across, rows};
      const float rise = static_cast<float>(half_turn) * half_turn_rise;
      const float start_row = -(source + rise) * per_height - first_row;
      if constexpr (is_long) {
        const float per_group = 1 / (row_lanes * step_y.y);
        const int skipped = whole_within((bottom + rise + step_y.y) * per_group, 0, length / row_lanes);
        const int groups = whole_within(1 + (top + rise) * per_group, 0, length / row_lanes) - skipped;
        const int slice = skipped * row_lanes;
        add_rows(line, start_row + static_cast<float>(slice) * spacing, spacing, groups, values + slice,
                 weights + slice);
      } else {
        TWINVOX_UNROLL
        for (int slice = 0; slice < Run; ++slice)
          line.add(start_row + static_cast<float>(slice) * spacing, values[slice], weights[slice]);
      }
    }
  }

  TWINVOX_HOST_DEVICE static int whole_within(float value, int low, int high) {
    return static_cast<int>(clamped(value, static_cast<float>(low), static_cast<float>(high)));
  }
};

}  // namespace twinvox
