#include "tests/reference/diffusion_steps.h"

#include <algorithm>
#include <cmath>
#include <complex>
#include <numbers>
#include <tuple>

namespace twinvox::reference {
namespace {

using Square = std::vector<std::vector<double>>;

/// Jacobi's rotations. It leaves the eigenvalues on the diagonal, and returns the vectors as rows.
Square diagonalise(Square& matrix) {
  const size_t order = matrix.size();
  Square vectors(order, std::vector<double>(order));
  for (size_t k = 0; k < order; ++k) vectors[k][k] = 1;
  for (bool has_turned = true; has_turned;) {
    has_turned = false;
    for (size_t p = 0; p < order; ++p) {
      for (size_t q = p + 1; q < order; ++q) {
        if (std::abs(matrix[p][q]) <= 1e-11 * (std::abs(matrix[p][p]) + std::abs(matrix[q][q])) + 1e-12) continue;
        has_turned = true;
        const double angle = std::atan(2 * matrix[p][q] / (matrix[q][q] - matrix[p][p])) / 2, c = std::cos(angle),
                     s = std::sin(angle);
        const auto turn = [&](double& a, double& b) { std::tie(a, b) = std::pair(c * a - s * b, s * a + c * b); };
        for (size_t k = 0; k < order; ++k) turn(matrix[p][k], matrix[q][k]), turn(vectors[p][k], vectors[q][k]);
        for (size_t k = 0; k < order; ++k) turn(matrix[k][p], matrix[k][q]);
      }
    }
  }
  return vectors;
}

/// Changes the rows, one for each voxel, and returns the patch's weight.
double shrink_patch(Square& rows, double variance) {
  const size_t volumes = rows[0].size();
  const auto voxels = static_cast<double>(rows.size());
  std::vector<double> means(volumes);
  for (size_t at = 0; at < rows.size() * volumes; ++at)
    means[at % volumes] += rows[at / volumes][at % volumes] / voxels;
  Square products(volumes, std::vector<double>(volumes)), estimate(rows.size(), means);
  for (std::vector<double>& row : rows) {
    std::ranges::transform(row, means, row.begin(), std::minus());
    for (size_t at = 0; at < volumes * volumes; ++at)
      products[at / volumes][at % volumes] += row[at / volumes] * row[at % volumes];
  }
  const Square vectors = diagonalise(products);
  const double beta = static_cast<double>(volumes) / (voxels - 1);
  double kept = 0;
  for (size_t k = 0; k < volumes; ++k) {
    const double squared = products[k][k] / ((voxels - 1) * variance);
    if (!(std::sqrt(squared) > 1 + std::sqrt(beta))) continue;
    const double rest = squared - beta - 1,
                 factor = std::sqrt((rest + std::sqrt(rest * rest - 4 * beta)) / 2 / squared);
    kept += factor;
    for (size_t n = 0; n < rows.size(); ++n) {
      double along = 0;
      for (size_t m = 0; m < volumes; ++m) along += rows[n][m] * vectors[k][m];
      for (size_t m = 0; m < volumes; ++m) estimate[n][m] += factor * along * vectors[k][m];
    }
  }
  rows = estimate;
  return 1 / (1 + kept);
}

std::vector<std::vector<size_t>> patches_in(Sizes size, int side) {
  std::array<std::vector<int>, 3> corners;
  Sizes extent{};
  for (int axis = 0; axis < 3; ++axis) {
    extent[axis] = std::min(side, size[axis]);
    for (int at = 0; at < size[axis] - extent[axis]; at += 2) corners[axis].push_back(at);
    corners[axis].push_back(size[axis] - extent[axis]);
  }
  std::vector<std::vector<size_t>> patches;
  for (const int z : corners[2]) {
    for (const int y : corners[1]) {
      for (const int x : corners[0]) {
        std::vector<size_t>& patch = patches.emplace_back();
        for (int n = 0; n < extent[0] * extent[1] * extent[2]; ++n)
          patch.push_back(((z + n / extent[0] / extent[1]) * size[1] + y + n / extent[0] % extent[1]) * size[0] + x +
                          n % extent[0]);
      }
    }
  }
  return patches;
}

using Complex = std::complex<double>;

Complex wave(double turns) { return std::polar(1.0, 2 * std::numbers::pi * turns); }

std::vector<double> unrung_line(const std::vector<double>& line) {
  const auto count = static_cast<int>(line.size());
  std::vector<Complex> spectrum(count);
  for (int k = 0; k < count * count; ++k)
    spectrum[k / count] += line[k % count] * wave(-1.0 * (k / count * (k % count) % count) / count);
  std::vector<double> best(count), least(count, HUGE_VAL), shifted(count);
  for (int step = -20; step <= 20; ++step) {
    const double shift = step / 40.0;
    for (int x = 0; x < count; ++x) {
      shifted[x] = 0;
      for (int k = 0; k < count; ++k)
        shifted[x] += (spectrum[k] * wave((2 * k > count ? k - count : k) * (x + shift) / count)).real() / count;
    }
    const auto at = [&](int x) { return shifted[(x + 2 * count) % count]; };
    for (int x = 0; x < count; ++x) {
      for (const int way : {-1, 1}) {
        double variation = 0;
        for (int k = 1; k <= 3; ++k) variation += std::abs(at(x + way * k) - at(x + way * (k + 1)));
        if (variation < least[x])
          least[x] = variation, best[x] = std::lerp(at(x), at(shift > 0 ? x - 1 : x + 1), std::abs(shift));
      }
    }
  }
  return best;
}

}  // namespace

std::vector<double> denoised(std::span<const float> series, Sizes size, std::span<const float> noise,
                             std::span<const std::uint8_t> mask) {
  const size_t voxels = mask.size(), volumes = series.size() / voxels;
  std::vector<double> sums(series.size()), weights(voxels);
  for (const std::vector<size_t>& patch : patches_in(size, volumes > 125 ? 7 : 5)) {
    double squares = 0, known = 0;
    Square rows;
    for (const size_t at : patch) {
      if (mask[at] != 0) squares += std::pow(noise[at], 2), ++known;
      rows.emplace_back();
      for (size_t m = 0; m < volumes; ++m) rows.back().push_back(series[m * voxels + at]);
    }
    if (known == 0) continue;
    const double weight = shrink_patch(rows, squares / known);
    for (size_t n = 0; n < patch.size(); ++n) {
      weights[patch[n]] += weight;
      for (size_t m = 0; m < volumes; ++m) sums[m * voxels + patch[n]] += weight * rows[n][m];
    }
  }
  for (size_t at = 0; at < sums.size(); ++at)
    sums[at] = mask[at % voxels] != 0 ? sums[at] / weights[at % voxels] : series[at];
  return sums;
}

std::vector<double> unrung(std::span<const double> slice, int width, int height, int partial_axis) {
  const int count = width * height;
  const auto turns = [&](int a, int b) {
    const int rows = a / width * (b / width);
    return 1.0 * (a % width) * (b % width) / width + 1.0 * rows / height;
  };
  std::array<std::vector<double>, 2> parts{std::vector(slice.begin(), slice.end()), std::vector<double>(count)};
  for (int k = 0; k < count; ++k) {
    Complex coefficient;
    for (int at = 0; at < count; ++at) coefficient += slice[at] * wave(-turns(k, at));
    const double cx = 1 + wave(turns(k, 1)).real(), cy = 1 + wave(turns(k, width)).real();
    for (int at = 0; at < count; ++at) {
      const double value = (cx + cy > 1e-12 ? cx / (cx + cy) : 0.5) * (coefficient * wave(turns(k, at))).real() / count;
      parts[1][at] += value, parts[0][at] -= value;
    }
  }
  for (const int axis : {0, 1}) {
    const int length = axis == 0 ? width : height, along = axis == 0 ? 1 : width, across = axis == 0 ? width : 1;
    const auto treat = [&](int start, int first, int stride) {
      std::vector<double> line;
      for (int k = first; k < length; k += stride) line.push_back(parts[axis][start + k * along]);
      line = unrung_line(line);
      for (int k = first; k < length; k += stride) parts[axis][start + k * along] = line[k / stride];
    };
    for (int line = 0; line < count / length; ++line) {
      treat(line * across, 0, 1);
      if (axis == partial_axis) treat(line * across, 0, 2), treat(line * across, 1, 2);
    }
  }
  std::ranges::transform(parts[0], parts[1], parts[0].begin(), std::plus());
  return parts[0];
}

std::array<double, 6> fitted_tensor(std::span<const std::array<double, 4>> table, std::span<const double> signals) {
  std::vector<double> fit(7);
  for (int round = 0; round < 2; ++round) {
    Square normal(7, std::vector<double>(7));
    std::vector<double> right(7);
    for (size_t n = 0; n < table.size(); ++n) {
      const auto [stated, x, y, z] = table[n];
      const double b = stated / 1000;
      const std::array row{-b * x * x, -2 * b * x * y, -2 * b * x * z, -b * y * y, -2 * b * y * z, -b * z * z, 1.0};
      double predicted = 0;
      for (int i = 0; i < 7; ++i) predicted += row[i] * fit[i];
      for (int i = 0; i < 7; ++i) right[i] += std::exp(2 * predicted) * row[i] * std::log(signals[n]);
      for (int k = 0; k < 49; ++k) normal[k / 7][k % 7] += std::exp(2 * predicted) * row[k / 7] * row[k % 7];
    }
    const Square vectors = diagonalise(normal);
    fit.assign(7, 0);
    for (int k = 0; k < 7 * 49; ++k)
      fit[k % 7] += vectors[k / 49][k % 7] * vectors[k / 49][k / 7 % 7] * right[k / 7 % 7] / normal[k / 49][k / 49];
  }
  return {fit[0] / 1000, fit[1] / 1000, fit[2] / 1000, fit[3] / 1000, fit[4] / 1000, fit[5] / 1000};
}

}  // namespace twinvox::reference
