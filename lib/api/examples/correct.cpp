// Draws a diffusion series of a head that slides sideways, corrects it, and checks the movement that was found.

#include <twinvox/dwi.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "example.h"

namespace {

constexpr int side = 32, volumes = 25;
constexpr double voxel_mm = 5;

/// A slow drift, and one jump.
double true_shift_mm(int volume) { return 0.05 * volume + (volume > 10 ? 2 : 0); }

/// Every eighth volume has b=0, and the other gradients lie on a spiral over the sphere, in shuffled order.
tv::Encoding encoding_of(int volume) {
  if (volume % 8 == 0) return {};
  const int place = 7 * volume % (volumes - 1);
  const double z = 1 - (2.0 * place + 1) / (volumes - 1), ring = std::sqrt(1 - z * z);
  return {.b_value = 1000, .gradient = {ring * std::cos(2.4 * place), ring * std::sin(2.4 * place), z}};
}

/// A mottled ellipsoid with a soft edge.
double head(double x, double y, double z) {
  const double depth = 1 - std::hypot(x / 55, y / 62, z / 50);
  return (800 + 300 * std::sin(x / 7) * std::cos(y / 9) + 200 * std::sin(z / 8 + y / 13)) / (1 + std::exp(-20 * depth));
}

bool correct_head(const tv::RunOptions& run) {
  std::vector<tv::Encoding> encodings;
  std::vector<float> samples;
  std::vector<std::uint8_t> mask;
  std::mt19937 random(1);
  std::normal_distribution<double> noise(0, 15);
  const auto mm = [](int index) { return (index % side - 0.5 * (side - 1)) * voxel_mm; };
  for (int volume = 0; volume < volumes; ++volume) {
    encodings.push_back(encoding_of(volume));
    for (int voxel = 0; voxel < side * side * side; ++voxel) {
      const double signal = head(mm(voxel) - true_shift_mm(volume), mm(voxel / side), mm(voxel / side / side));
      samples.push_back(static_cast<float>(signal * std::exp(-0.0007 * encodings.back().b_value) + noise(random)));
      if (volume == 0) mask.push_back(signal > 100 ? 1 : 0);
    }
  }

  const tv::Series series{{side, side, side}, {voxel_mm, voxel_mm, voxel_mm}, encodings, samples, mask};
  std::vector<float> corrected(samples.size());
  const tv::EddyResult result = tv::correct(series, corrected, tv::EddyOptions().with_outliers_replaced(true), run);
  print(result.report());

  double worst = 0;
  const std::vector<std::array<double, 6>> movements = result.movements();
  for (int volume = 0; volume < volumes; ++volume)
    worst = std::max(worst, std::abs(movements[volume][0] - true_shift_mm(volume)));
  std::printf("The head slid by over 3 mm; the largest error in the shifts found is %.3f mm\n", worst);
  return worst < 0.2;
}

}  // namespace

int main(int argc, char** argv) { return run_example(argc, argv, correct_head); }
