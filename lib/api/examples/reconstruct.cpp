// Projects a ball onto a displaced detector, reconstructs it, and checks its density.

#include <twinvox/ct.h>

#include <algorithm>
#include <cmath>

#include "example.h"

namespace {

constexpr double radius = 60, density = 0.02;

/// The integral along the ray to (u, v) on the detector. The ball lies at the isocentre.
float line_integral(const tv::View& view, double u, double v) {
  const double off_centre = std::hypot(u + view.projection_offset_x, v);
  const double miss = view.source_to_isocentre * off_centre / std::hypot(view.source_to_detector, off_centre);
  return static_cast<float>(2 * density * std::sqrt(std::max(radius * radius - miss * miss, 0.0)));
}

bool reconstruct_ball(const tv::RunOptions& run) {
  const tv::Grid detector = tv::centred_grid({96, 128, 120}, {2, 2, 1});
  std::vector<tv::View> views;
  std::vector<float> projections;
  for (int index = 0; index < detector.size[2]; ++index) {
    views.push_back({.gantry_angle = 3.0 * index,
                     .source_to_isocentre = 1000,
                     .source_to_detector = 1500,
                     .projection_offset_x = 50});
    for (int row = 0; row < detector.size[1]; ++row) {
      for (int column = 0; column < detector.size[0]; ++column) {
        projections.push_back(line_integral(views.back(), detector.origin[0] + column * detector.spacing[0],
                                            detector.origin[1] + row * detector.spacing[1]));
      }
    }
  }

  constexpr std::int64_t side = 64;
  const tv::Grid grid = tv::centred_grid({side, side, side}, {2.5, 2.5, 2.5});
  std::vector<float> volume(side * side * side);
  print(tv::reconstruct(views, detector, projections, grid, volume, tv::FdkOptions().with_hann(0.8, 0), run));

  const float* middle_row = &volume[(side / 2 * side + side / 2) * side];
  const double inside = middle_row[side / 4], outside = middle_row[2];
  std::printf("Density inside the ball: %.5f (truth %.5f); outside: %.5f\n", inside, density, outside);
  return std::abs(inside - density) < 0.01 * density && std::abs(outside) < 0.01 * density;
}

}  // namespace

int main(int argc, char** argv) { return run_example(argc, argv, reconstruct_ball); }
