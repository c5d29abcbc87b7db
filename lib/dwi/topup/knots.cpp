#include "dwi/topup/knots.h"

#include <numeric>

#include "dwi/acquisition/images.h"
#include "dwi/topup/cholesky.h"

namespace twinvox {
namespace {

/// Least squares over the voxels. A trace of smoothness settles the splines that the voxels leave open.
LineMap refitting_map(const KnotLine& from, const KnotLine& to, int voxels) {
  std::vector<double> positions(voxels);
  std::iota(positions.begin(), positions.end(), 0.0);
  const Band source = spline_band(from, positions, false), target = spline_band(to, positions, false);
  const int64_t count = to.count;
  std::vector<double> normal(count * count), columns(from.count * count);
  for (int64_t at = 0; at < voxels; ++at) {
    for (int a = 0; a < target.width; ++a) {
      const double weight = target.weights[at * target.width + a];
      const int64_t row = target.first[at] + a;
      for (int b = 0; b < target.width; ++b) {
        normal[row * count + target.first[at] + b] += weight * target.weights[at * target.width + b];
      }
      for (int b = 0; b < source.width; ++b) {
        columns[(source.first[at] + b) * count + row] += weight * source.weights[at * source.width + b];
      }
    }
  }
  const bool is_open = to.first < 0;
  const auto penalise = [&](std::initializer_list<double> stencil, double weight) {
    for (int64_t first = 0; is_open && first + std::ssize(stencil) <= count; ++first) {
      for (int a = 0; a < std::ssize(stencil); ++a) {
        for (int b = 0; b < std::ssize(stencil); ++b) {
          normal[(first + a) * count + first + b] += weight * stencil.begin()[a] * stencil.begin()[b];
        }
      }
    }
  };
  penalise({1, -2, 1}, 1e-5);
  penalise({1, -1}, 1e-9);

  const Cholesky factor(std::move(normal), count, 3);
  LineMap map;
  map.outputs.resize(count);
  for (int knot = 0; knot < from.count; ++knot) {
    const std::span column = std::span(columns).subspan(knot * count, count);
    factor.solve(column);
    for (int64_t row = 0; row < count; ++row) {
      if (std::abs(column[row]) > 1e-7) map.outputs[row].push_back({knot, static_cast<float>(column[row])});
    }
  }
  return map;
}

}  // namespace

KnotLine covering_knots(int voxels, int spacing) {
  return {spacing, static_cast<int>(divide_up(voxels - 1, spacing)) + 3, -spacing};
}

KnotLine stored_knots(int voxels, int spacing) {
  return spacing == 1 ? KnotLine{1, voxels, 0} : KnotLine{spacing, voxels / spacing + 3, -spacing};
}

Band spline_band(const KnotLine& knots, const std::vector<double>& positions, bool slopes) {
  Band band{.inputs = knots.count, .width = std::min(4, knots.count)};
  for (const double position : positions) {
    const double at = (position - knots.first) / knots.spacing;
    band.first.push_back(std::clamp(static_cast<int>(std::floor(at)) - 1, 0, knots.count - band.width));
    for (int k = 0; k < band.width; ++k) {
      const double offset = at - (band.first.back() + k);
      const double outer = std::max(2 - std::abs(offset), 0.0), inner = std::max(1 - std::abs(offset), 0.0);
      const double value = (outer * outer * outer - 4 * inner * inner * inner) / 6;
      const double slope = (offset < 0 ? 1 : -1) * (outer * outer - 4 * inner * inner) / (2 * knots.spacing);
      band.weights.push_back(static_cast<float>(slopes ? slope : value));
    }
  }
  return band;
}

SplineField refitted(const SplineField& field, const std::array<KnotLine, 3>& knots, Int3 size) {
  SplineField result{knots, field.coefficients};
  Int3 counts = field.counts();
  for (int axis = 0; axis < 3; ++axis) {
    if (knots[axis] == field.knots[axis]) continue;
    result.coefficients =
        map_lines(result.coefficients, counts, axis, refitting_map(field.knots[axis], knots[axis], size[axis]));
  }
  return result;
}

}  // namespace twinvox
