#pragma once

#include <cstdint>

#include "core/host_device.h"

// A team works through one item that is too large for a thread of a GPU, such as a matrix. On a GPU it is a block of
// threads. On the CPU it is one thread, which takes a vector of floats at a time. Each backend's Team has:
//
//     Floats, lanes           what a member computes on: `lanes` floats side by side
//     rank(), size()          this member, and their number
//     sync()                  waits for all members, and shows each what the others have written
//     at(pointer)             the Floats there
//     counting_from(first)    first, first + 1, ...
//     dot(a, b, first, end)   the sum of products over whole `team_row`s, which every member gets

namespace twinvox {

/// The rows of a team's matrices are padded to a multiple of this, which every Team's lanes divide.
inline constexpr int team_row = 8;

TWINVOX_HOST_DEVICE int padded_row(int count) { return (count + team_row - 1) / team_row * team_row; }

/// The memory in which teams work: `floats` for each. It starts as zeros, and a team finds it as the last item left it.
struct TeamScratch {
  float* data = nullptr;
  std::int64_t floats = 0;
  int teams = 0;
};

/// Shares the indices below `count` among the members, and waits for them.
template <typename Team, typename Visit>
TWINVOX_HOST_DEVICE void each_index(Team team, int count, Visit visit) {
  for (int index = team.rank(); index < count; index += team.size()) visit(index);
  team.sync();
}

/// The same for the Floats that cover the indices from `first` to `end`.
template <typename Team, typename Visit>
TWINVOX_HOST_DEVICE void each_floats(Team team, int first, int end, Visit visit) {
  for (int index = (first / Team::lanes + team.rank()) * Team::lanes; index < end; index += team.size() * Team::lanes)
    visit(index);
  team.sync();
}

template <typename Floats>
TWINVOX_HOST_DEVICE Floats size_of(Floats value) {
  const Floats negated = -value;
  return value > negated ? value : negated;
}

/// A matrix that is read one element at a time.
struct Strided {
  const float* data;
  int row_stride, column_stride;
};

/// Hands `store(row, column, Floats)` the product of `left`, which is rows × inner, and `right`, whose rows are padded.
template <typename Team, typename Store>
TWINVOX_HOST_DEVICE void multiply(Team team, int rows, int inner, int columns, Strided left, const float* right,
                                  int right_stride, Store store) {
  constexpr int run = 8;  // Rows that share each load from the right.
  const int across = (columns + Team::lanes - 1) / Team::lanes;
  each_index(team, (rows + run - 1) / run * across, [&](int index) {
    const int first = index / across * run, column = index % across * Team::lanes;
    typename Team::Floats sums[run] = {};
    const float* lines[run];
    TWINVOX_UNROLL
    for (int k = 0; k < run; ++k)
      lines[k] = left.data + std::int64_t{first + k < rows ? first + k : first} * left.row_stride;
    for (std::int64_t term = 0; term < inner; ++term) {
      const typename Team::Floats factor = Team::at(right + term * right_stride + column);
      TWINVOX_UNROLL
      for (int k = 0; k < run; ++k) sums[k] += lines[k][term * left.column_stride] * factor;
    }
    TWINVOX_UNROLL
    for (int k = 0; k < run; ++k) {
      if (first + k < rows) store(first + k, column, sums[k]);
    }
  });
}

/// The same into a matrix with padded rows.
template <typename Team>
TWINVOX_HOST_DEVICE void multiply(Team team, int rows, int inner, int columns, Strided left, const float* right,
                                  int right_stride, float* product, int product_stride) {
  multiply(team, rows, inner, columns, left, right, right_stride, [=](int row, int column, typename Team::Floats sum) {
    Team::at(product + std::int64_t{row} * product_stride + column) = sum;
  });
}

}  // namespace twinvox
