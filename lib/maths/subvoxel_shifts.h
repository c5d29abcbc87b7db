#pragma once

#include "maths/centred_grid.h"
#include "maths/team.h"

// Gibbs ringing vanishes where a line is sampled at the zeros of its ripple, so each voxel takes the shift at which the
// line is smoothest (Kellner and others, Magn. Reson. Med. 2016, 76:1574). A line varies so smoothly with its shift
// that a polynomial through a few shifted lines gives all the others, to 1e-4 of its highest frequency.

namespace twinvox {

inline constexpr int tried_shifts = 41, exact_shifts = 7;
/// How far the measure of smoothness reads to each side, and the most voxels that are judged together.
inline constexpr int shift_reach = 4, most_shift_run = 24;

/// One of the shifts to try, in voxels, with the weights that give its line from the exact ones.
struct TriedShift {
  float voxels;
  float weights[exact_shifts];
};

/// The voxels `first`, `first + stride`, ... along an axis of a slice, as a line that repeats.
struct ShiftedLine {
  int count = 0, first = 0, stride = 1;
  /// From the whole axis to the line at each exact shift, from voxel -shift_reach on: exact_shifts × rows() rows.
  const float* shifts = nullptr;

  TWINVOX_HOST_DEVICE int rows() const {
    return (count + most_shift_run - 1) / most_shift_run * most_shift_run + 2 * shift_reach;
  }
};

struct SliceAxis {
  int count = 0;
  std::int64_t stride = 0;         ///< In the volume.
  const float* hartley = nullptr;  ///< The transform's matrix, with padded rows. It is its own inverse.
  ShiftedLine lines[3];            ///< The whole axis, and after partial Fourier its even and its odd voxels.
};

/// The items are the slices of consecutive volumes, which are changed in place.
struct UnringSlice {
  static constexpr int gpu_threads = 256;

  TeamScratch scratch;
  SliceAxis across, down;
  int slices;
  std::int64_t slice_stride;
  const float* share;  ///< Of each frequency, what is treated down the slice. Rows are padded.
  const TriedShift* tried;
  float* samples;

  TWINVOX_HOST_DEVICE std::int64_t plane_floats() const {
    return std::int64_t{padded_row(across.count)} * padded_row(down.count);
  }
  std::int64_t scratch_floats() const {
    const std::int64_t of_across = std::int64_t{across.lines[0].rows()} * padded_row(down.count),
                       of_down = std::int64_t{down.lines[0].rows()} * padded_row(across.count);
    return 3 * plane_floats() + exact_shifts * (of_across > of_down ? of_across : of_down);
  }

  template <typename Team>
  TWINVOX_HOST_DEVICE void operator()(std::int64_t item, Team team, float* own) const {
    const int width = across.count, height = down.count, row = padded_row(width), column = padded_row(height);
    float* slice = samples + item / slices * slices * width * height + item % slices * slice_stride;
    const auto sample = [&](int x, int y) -> float& { return slice[x * across.stride + y * down.stride]; };
    float *part = own, *rest = part + plane_floats(), *half_done = rest + plane_floats(),
          *shifted = half_done + plane_floats();

    const Strided given{slice, static_cast<int>(down.stride), static_cast<int>(across.stride)};
    multiply(team, height, width, width, given, across.hartley, row, half_done, row);
    multiply(team, height, height, width, {down.hartley, column, 1}, half_done, row,
             [&](int y, int x, typename Team::Floats value) {
               Team::at(part + (y * row + x)) = value * Team::at(share + (y * row + x));
             });
    multiply(team, height, width, width, {part, row, 1}, across.hartley, row, half_done, row);
    multiply(team, height, height, width, {down.hartley, column, 1}, half_done, row, part, row);
    each_index(team, width * height, [&](int index) {
      const int x = index % width, y = index / width;
      rest[x * column + y] = sample(x, y) - part[y * row + x];
    });

    for (int side = 0; side < 2; ++side) {
      const SliceAxis& axis = side == 0 ? down : across;
      for (int k = 0; k < 3 && axis.lines[k].count > 0; ++k)
        unring_lines(team, axis.lines[k], axis.count, side == 0 ? width : height, side == 0 ? part : rest, shifted);
    }
    each_index(team, width * height, [&](int index) {
      const int x = index % width, y = index / width;
      sample(x, y) = part[y * row + x] + rest[x * column + y];
    });
  }

 private:
  /// The lines are the columns of `values`, which has `length` padded rows.
  template <typename Team>
  TWINVOX_HOST_DEVICE void unring_lines(Team team, const ShiftedLine& line, int length, int columns, float* values,
                                        float* shifted) const {
    using Floats = typename Team::Floats;
    // A GPU's thread keeps its run in registers.
    constexpr int run = Team::lanes == 1 ? 8 : most_shift_run, span = run + 2 * shift_reach;
    const int stride = padded_row(columns), rows = line.rows(), groups = (columns + Team::lanes - 1) / Team::lanes;
    multiply(team, exact_shifts * rows, length, columns, {line.shifts, length, 1}, values, stride, shifted, stride);
    each_index(team, (line.count + run - 1) / run * groups, [&](int index) {
      const int first = index / groups * run, column = index % groups * Team::lanes;
      Floats exact[span][exact_shifts], least[run], best[run];
      TWINVOX_UNROLL_ON_GPU
      for (int at = 0; at < span; ++at) {
        TWINVOX_UNROLL
        for (int k = 0; k < exact_shifts; ++k)
          exact[at][k] = Team::at(shifted + ((k * rows + first + at) * stride + column));
      }
      TWINVOX_UNROLL_ON_GPU
      for (int at = 0; at < run; ++at) least[at] = Floats{} + INFINITY, best[at] = Floats{};
      for (int shift = 0; shift < tried_shifts; ++shift) try_shift<run>(tried[shift], exact, least, best);
      TWINVOX_UNROLL_ON_GPU
      for (int at = 0; at < run; ++at) {
        if (first + at < line.count)
          Team::at(values + ((line.first + (first + at) * line.stride) * stride + column)) = best[at];
      }
    });
  }

  template <int run, typename Floats>
  TWINVOX_HOST_DEVICE static void try_shift(const TriedShift shift, const Floats (*exact)[exact_shifts], Floats* least,
                                            Floats* best) {
    constexpr int span = run + 2 * shift_reach;
    Floats line[span], variation[span];  // The second is over the three steps that end at each voxel.
    Floats before{}, step{}, two_steps{};
    TWINVOX_UNROLL_ON_GPU
    for (int at = 0; at < span; ++at) {
      Floats value = shift.weights[0] * exact[at][0];
      TWINVOX_UNROLL
      for (int k = 1; k < exact_shifts; ++k) value += shift.weights[k] * exact[at][k];
      const Floats latest = size_of(value - before);
      variation[at] = latest + two_steps;
      two_steps = latest + step;
      step = latest;
      line[at] = before = value;
    }
    const float from_before = shift.voxels > 0 ? shift.voxels : 0, from_after = from_before - shift.voxels;
    TWINVOX_UNROLL_ON_GPU
    for (int at = 0; at < run; ++at) {
      const int own = at + shift_reach;
      const Floats left = variation[own - 1], right = variation[own + shift_reach],
                   lesser = left < right ? left : right;
      const Floats value =
          (1 - from_before - from_after) * line[own] + from_before * line[own - 1] + from_after * line[own + 1];
      best[at] = lesser < least[at] ? value : best[at];
      least[at] = lesser < least[at] ? lesser : least[at];
    }
  }
};

}  // namespace twinvox
