#pragma once

#include <fmt/ranges.h>
#include <gmock/gmock.h>

#include "ct/fdk/reconstruct.h"
#include "tests/support/backends.h"
#include "tests/support/simulated_scan.h"

// What the tests of filtered backprojection on other orbits than a circle share.

namespace twinvox::test {

inline double blob_integral(const std::vector<Ellipsoid>& blobs, const Ray& ray) {
  double integral = 0;
  for (const Ellipsoid& blob : blobs) {
    const Vec3 start = blob.to_unit_sphere * (ray.origin - blob.centre), way = blob.to_unit_sphere * ray.direction;
    integral += blob.density * std::sqrt(pi) / norm(way) * std::exp(-std::pow(norm(cross(start, way)) / norm(way), 2));
  }
  return integral;
}

struct OrbitScan {
  ct::Geometry geometry;
  Grid detector = centred_grid({72, 16, 1}, {2.8, 2.8, 1});
  Grid volume = centred_grid({24, 20, 24}, {4, 4, 4});
  ct::FdkOptions options;

  Grid stack() const {
    Grid grid = detector;
    grid.size[2] = std::ssize(geometry.views);
    return grid;
  }
  ct::FdkProblem problem(Findings& findings) const { return {geometry, stack(), volume, options, findings}; }
  std::vector<float> reconstruct(Backend& backend, const std::vector<float>& pixels, const Limits& limits = {},
                                 const ct::PlanWishes& wishes = {}) const {
    Findings ignored;
    return ct::reconstruct(problem(ignored), ArraySource(stack(), pixels), backend, limits, wishes);
  }
  std::vector<float> volume_of(Backend& backend, const std::vector<Ellipsoid>& shapes) const {
    return reconstruct(backend, integrals_of(shapes, geometry, detector).samples);
  }
  /// The worst error within 45 of the axis, as a share of the first blob's peak. The shapes stand for Gaussian blobs,
  /// since the streaks of sharp edges would hide small mistakes.
  double error_on(Backend& backend, const std::vector<Ellipsoid>& blobs) const {
    std::vector<float> pixels;
    for (int64_t view = 0; view < std::ssize(geometry.views); ++view) {
      const ViewRays rays = ct::rays_of(geometry, view, detector);
      for (int64_t row = 0; row < detector.size[1]; ++row)
        for (int64_t column = 0; column < detector.size[0]; ++column)
          pixels.push_back(blob_integral(blobs, rays.through(column, row)));
    }
    const std::vector<float> voxels = reconstruct(backend, pixels);
    double worst = 0;
    for (int64_t at = 0; at < volume.samples(); ++at) {
      const Vec3 point = place_of(at);
      double error = voxels[at];
      for (const Ellipsoid& blob : blobs)
        error -= blob.density * std::exp(-std::pow(norm(blob.to_unit_sphere * (point - blob.centre)), 2));
      if (ct::distance_from_axis(point) < 45 && !(std::abs(error) <= worst)) worst = std::abs(error);
    }
    return worst / blobs.front().density;
  }
  Vec3 place_of(int64_t voxel) const {
    const Size3& size = volume.size;
    return volume.position(to_vector({voxel % size[0], voxel / size[0] % size[1], voxel / size[0] / size[1]}));
  }
  std::string refusal() const {
    Findings ignored;
    return input_error_of([&] { problem(ignored); });
  }
  std::string warnings() const {
    Findings findings;
    problem(findings);
    return fmt::format("{}", fmt::join(findings.warnings, "\n"));
  }
  void change_vectors(const std::function<void(ct::ViewVectors&)>& change) {
    for (ct::View& view : geometry.views) {
      ct::ViewVectors vectors = view.vectors();
      change(vectors);
      view = ct::View(vectors);
    }
  }
  void move_up(double height) {
    change_vectors(
        [&](ct::ViewVectors& view) { view.detector.y += height, view.source.y += view.parallel ? 0 : height; });
  }
};

/// Long along the axis, so that no orbit about it misses any of its frequencies.
inline std::vector<Ellipsoid> rods() {
  return {ellipsoid_of({2, 0, -1}, {22, 1e5, 20}, 1), ellipsoid_of({18, 0, 12}, {14, 1e5, 14}, 0.5)};
}

inline auto points_to_cg(const char* cause) {
  return testing::AllOf(testing::HasSubstr(cause), testing::HasSubstr("'twinvox cg'"));
}

/// Only a circle has the opposite rays that the weights of a short scan and of a displaced detector need.
inline void expect_no_redundancy_weights(OrbitScan scan) {
  using testing::HasSubstr;
  scan.options.redundancy = {.short_gap = 30};
  EXPECT_THAT(scan.refusal(), HasSubstr("--short"));
  scan.options.redundancy = {.displaced = ct::DisplacedWeights::basic};
  EXPECT_THAT(scan.refusal(), HasSubstr("--displaced-weights"));
  scan.options.redundancy = {};
  scan.detector.origin.x += 50;
  EXPECT_THAT(scan.refusal(), points_to_cg("--nodisplaced"));
  scan.options.redundancy = {.displaced = ct::DisplacedWeights::none};
  EXPECT_EQ(scan.refusal(), "");
}

}  // namespace twinvox::test
