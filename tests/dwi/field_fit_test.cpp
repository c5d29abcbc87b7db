#include "dwi/topup/field_fit.h"

#include "dwi/acquisition/images.h"
#include "tests/support/backends.h"
#include "tests/support/data.h"
#include "tests/support/property.h"

namespace twinvox::test {
namespace {

/// Blobs under a smooth field, recorded from formulas.
struct BlobHead {
  static double signal(const Vec3& point) {
    const double ball = 1 / (1 + std::exp((norm(point) - 42) / 2.5));
    return 100 * ball *
           (2 + std::sin(point.x / 5 + 1) * std::cos(point.y / 6) + std::sin(point.z / 4.5 + point.y / 9) / 2);
  }
  static double hz(const Vec3& point) {
    const Vec3 offset = point - Vec3{8, 20, -10};
    return 45 * std::exp(-dot(offset, offset) / 800) - 0.2 * point.x;
  }

  void record(const Encoding& scan, const Pose& to_reference) {
    const Vec3 along = Mat3{}.rows[scan.axis];
    const auto source = [&](const Vec3& recorded) {
      Vec3 point = recorded;
      for (int k = 0; k < 25; ++k)
        point = recorded - scan.readout * grid.step(scan.axis) * hz(to_reference(point)) * along;
      return point;
    };
    const std::vector<float> jitter = noise(grid.voxels(), scans.size() + 1);
    for (int64_t at = 0; at < grid.voxels(); ++at) {
      const Vec3 recorded = widened(grid.position(voxel_at(at, grid.size))), from = source(recorded);
      samples.push_back(signal(to_reference(from)) * dot(source(recorded + 1e-3 * along) - from, along) / 1e-3 +
                        6 * jitter[at] - 3);
    }
    scans.push_back(scan);
  }

  FieldEstimate fit(Backend& backend) const {
    const TopupSettings settings{.levels = {{20, 2, 8, 5, 5e-3}, {12, 1, 4, 5, 1e-5}, {8, 1, 0, 10, 0, false, true}}};
    const FieldFit fitting({grid, samples, scans}, settings);
    FieldEstimate estimate = fitting.start();
    for (const FieldLevel& level : settings.levels) fitting.refine(level, backend, {}, estimate);
    return estimate;
  }

  double error_mm(const FieldEstimate& estimate) const {
    const std::vector<float> found = field_hz(stored_form(estimate.field, grid.size), grid.size);
    double squares = 0, count = 0;
    for (int64_t at = 0; at < grid.voxels(); ++at) {
      const Vec3 point = widened(grid.position(voxel_at(at, grid.size)));
      if (norm(point) < 40) squares += std::pow(found[at] - hz(point), 2), ++count;
    }
    return std::sqrt(squares / count) * 0.05 * 4;
  }

  CentredGrid grid{{29, 31, 27}, {4, 4, 4.2F}};
  std::vector<float> samples;
  std::vector<Encoding> scans;
};

class FieldFits : public OnBackend {};

TEST_P(FieldFits, FindTheFieldAndTheMovementAlongAnyAxis) {
  for (int axis = 0; axis < 3; ++axis) {
    RigidParameters movement{1, -1.5, 0.8, 0.02, -0.015, 0.025};
    movement[axis] = 0;
    BlobHead head;
    head.record({.axis = axis, .readout = 0.05}, {});
    head.record({.axis = axis, .readout = -0.05}, pose_from_eddy(movement));
    const FieldEstimate estimate = head.fit(backend());
    EXPECT_LT(head.error_mm(estimate), 0.07) << axis;  // The field displaces by up to 9 mm.
    const RigidParameters found = to_eddy(estimate.to_reference[1]);
    for (int k = 0; k < 6; ++k) EXPECT_NEAR(found[k], movement[k], k < 3 ? 0.05 : 0.002) << axis << " " << k;
    EXPECT_EQ(found[axis], 0);
  }
}

TEST_P(FieldFits, TakeCrossedAxesAndAnUndistortedVolume) {
  for (const Encoding& other : {Encoding{.axis = 0, .readout = 0.05}, Encoding{.axis = 1, .readout = 0}}) {
    BlobHead head;
    head.record({.axis = 1, .readout = 0.05}, {});
    head.record({.axis = 1, .readout = 0.05}, pose_from_eddy({0, 2, 0, 0.01, 0, 0}));
    head.record(other, {});
    const FieldEstimate estimate = head.fit(backend());
    EXPECT_NEAR(estimate.to_reference[1].offset.y, 2, 0.03);
    EXPECT_LT(head.error_mm(estimate), 0.07) << other.axis;
  }
}

TWINVOX_ON_BOTH_BACKENDS(FieldFits);

TEST(Knots, FinerOnesAndTheStoredLayoutKeepTheField) {
  check_property(40, [] {
    const Int3 size{any_integer(1, 14), any_integer(1, 14), any_integer(1, 6)};
    SplineField coarse;
    std::array<KnotLine, 3> finer;
    for (int axis = 0; axis < 3; ++axis) {
      finer[axis] = covering_knots(size[axis], any_integer(1, 2));
      coarse.knots[axis] = covering_knots(size[axis], finer[axis].spacing * any_integer(2, 3));
    }
    coarse.coefficients = noise(coarse.counts().product(), any_integer(1, 100));
    const SplineField stored = stored_form(refitted(coarse, finer, size), size);
    RC_ASSERT(stored.counts().x == (finer[0].spacing == 1 ? size.x : size.x / 2 + 3));
    RC_ASSERT(relative_l2(field_hz(stored, size), field_hz(coarse, size)) < 1e-3);
  });
}

}  // namespace
}  // namespace twinvox::test
