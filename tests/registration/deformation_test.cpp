#include "tests/reference/deformation.h"

#include <numeric>

#include "registration/deformable/lbfgs.h"
#include "registration/deformable/level_fit.h"
#include "registration/metric/field_of_view.h"
#include "registration/resample/contours.h"
#include "registration/resample/fields.h"
#include "tests/reference/registration.h"
#include "tests/support/backends.h"
#include "tests/support/data.h"
#include "tests/support/property.h"

namespace twinvox::registration {
namespace {

const Mat3 oblique_axes = rotation_from_vector({0.3, -0.5, 0.2}) * Mat3{{{-1, 0, 0}, {0, 1, 0}, {0, 0, 1}}};

Deformation random_deformation(const Grid& grid, double knot_mm, double most_mm, unsigned seed = 1) {
  Deformation deformation(grid, {rotation_from_vector({0.05, 0.1, -0.1}), {0.5, -1, 0.3}}, knot_mm);
  deformation.coefficients = test::noise(std::ssize(deformation.coefficients), seed);
  for (float& value : deformation.coefficients) value = static_cast<float>(most_mm * (2 * value - 1));
  return deformation;
}

std::vector<Vec3> voxel_positions(const Grid& grid) {
  std::vector<Vec3> positions;
  for (int64_t at = 0; at < grid.samples(); ++at) {
    const Int3 voxel = voxel_at(at, as_int3(grid.size));
    positions.push_back(grid.position(to_vector({voxel.x, voxel.y, voxel.z})));
  }
  return positions;
}

class DeformationBackend : public test::OnBackend {
 protected:
  /// Waves with noise, so that the two images have something in common.
  static std::vector<float> waves_on(const Grid& on, unsigned seed) {
    std::vector<float> values = test::noise(on.samples(), seed);
    for (size_t at = 0; const Vec3& p : voxel_positions(on))
      values[at++] += static_cast<float>(std::sin(0.4 * p.x + 0.2 * p.z) + std::cos(0.3 * p.y - 0.3 * p.z));
    return values;
  }

  /// Holds the cost, and its slope along a random direction and along its gradient, to the reference's.
  void check_cost(Contrast contrast, const Stiffness& stiffness, double tolerance) {
    const Grid other = centred_grid({16, 15, 13}, {2, 2, 2});
    std::vector<float> mask = test::noise(grid.samples(), 9);
    for (float& value : mask) value = value > 0.2F ? 1 : 0;
    const std::vector<float> one = waves_on(grid, 1), two = waves_on(other, 2);
    Pyramid fixed({"fixed", grid, one, mask}, 2, true), moving({"moving", other, two}, 2, true);
    Deformation deformation = random_deformation(grid, 8, 3.5);
    const LevelBoxes boxes(fixed, moving, deformation, 2, 3);
    Loops& loops = backend().loops("testing");
    const auto [cost, gradient] =
        LevelFit(loops, boxes, fixed.level(0), moving.level(0), deformation).cost(contrast, stiffness);

    LevelPair held(loops, boxes, fixed.level(0), moving.level(0), deformation);
    const auto start = transformed<double>(deformation.coefficients, [](float mm) { return mm / 2; });
    RoomyBuffer coefficients(loops, std::ssize(start));
    coefficients.upload(std::vector<float>(start.begin(), start.end()));
    held.shift(coefficients.data());
    held.weigh();
    const auto copy = [](const RoomyBuffer& buffer, const Grid& on) {
      std::vector<float> values(on.samples());
      buffer.download(values);
      return values;
    };
    const reference::DeformedPair pair{held.shifts.fixed_size,
                                       held.shifts.moving_size,
                                       as_int3(deformation.knots().size),
                                       widened(held.shifts.corner),
                                       inverse(index_to_world(boxes.fixed))(deformation.knots().origin),
                                       4,
                                       copy(held.fixed, boxes.fixed),
                                       copy(held.moving, boxes.moving),
                                       copy(held.weights, boxes.fixed)};
    const auto expected = [&](const std::vector<float>& direction, double step) {
      reference::Coefficients at = start;
      for (size_t k = 0; k < at.size(); ++k) at[k] += step * direction[k];
      return reference::penalties(pair, at, stiffness.bending, stiffness.stretching, stiffness.folding) +
             (contrast == Contrast::same ? reference::local_correlation_cost(pair, start, at)
                                         : reference::self_similarity_cost(pair, at));
    };
    EXPECT_NEAR(cost / expected(gradient, 0), 1, tolerance / 10);
    for (const std::vector<float>& direction : {gradient, test::noise(std::ssize(gradient), 5)}) {
      const double length = std::sqrt(test::dot_product(direction, direction)), step = 1e-6 / length;
      EXPECT_NEAR((expected(direction, step) - expected(direction, -step)) / (2 * step),
                  test::dot_product(gradient, direction),
                  tolerance * length * std::sqrt(test::dot_product(gradient, gradient)));
    }
  }

  const Grid grid = centred_grid({13, 11, 10}, {1.7, 2, 2.4}, oblique_axes);
};
TWINVOX_ON_BOTH_BACKENDS(DeformationBackend);

TEST_P(DeformationBackend, CorrelatesAsTheReferenceDoes) { check_cost(Contrast::same, {}, 2e-5); }

// The descriptors are rounded to 8 bits.
TEST_P(DeformationBackend, ComparesSelfSimilarityAsTheReferenceDoes) { check_cost(Contrast::different, {}, 2e-3); }

TEST_P(DeformationBackend, PenalisesAsTheReferenceDoes) {
  for (const Stiffness& stiffness : {Stiffness{1, 0, 0}, Stiffness{0, 1, 0}, Stiffness{0, 0, 100}})
    check_cost(Contrast::same, stiffness, 2e-5);
}

TEST_P(DeformationBackend, FindsTheBottomOfRosenbrocksValley) {
  Loops& loops = backend().loops("testing");
  std::array<float, 2> at{-1.2F, 1};
  RoomyBuffer solution(loops, 2);
  solution.upload(at);
  const auto valley = [&](const float* held, float* gradient) {
    loops.download(held, std::as_writable_bytes(std::span(at)));
    const float across = at[1] - at[0] * at[0];
    const std::array slopes{2 * (at[0] - 1) - 400 * at[0] * across, 200 * across};
    loops.upload(std::as_bytes(std::span(slopes)), gradient);
    return std::pow(1 - at[0], 2) + 100 * across * across;
  };
  minimise(loops, valley, solution.data(), 2, {80, [](float*) {}, 0.3});
  solution.download(at);
  EXPECT_LT(std::hypot(at[0] - 1, at[1] - 1), 1e-3);
}

TEST_P(DeformationBackend, ResamplesThroughAChainAsTheReferenceDoes) {
  const Grid output = centred_grid({17, 14, 9}, {1.6, 1.9, 3}),
             input = centred_grid({12, 15, 11}, {2, 1.5, 2}, oblique_axes);
  const DisplacementField first = random_deformation(grid, 8, 2).field(),
                          second = random_deformation(output, 6, 1, 2).field();
  const Affine between{rotation_from_vector({0, 0.2, 0.1}), {1, 0, -2}};
  const auto indices = transformed<Vec3>(voxel_positions(output), [&](const Vec3& position) {
    const Vec3 half = between(reference::follow_field(grid, first.shifts(), position));
    return input.to_index() * (reference::follow_field(output, second.shifts(), half) - input.origin);
  });
  const std::vector<float> values = test::noise(input.samples());
  Loops& loops = backend().loops("testing");
  for (const Interpolation interpolation : {Interpolation::nearest, Interpolation::linear, Interpolation::spline}) {
    const ResampleSource source{as_int3(input.size), values, interpolation, -1};
    Limits limits{.frequent_checkpoints = true};  // So that there are several slabs.
    Monitor monitor;
    const WarpedSource warped(source, input, loops, limits);
    std::vector<float> found(output.samples());
    warp_planes(Warp(first).then(between).then(second), output, {0, 9}, loops, limits, monitor,
                [&](Range slab, const Buffer<Vec3>& positions) {
                  warped.sample(positions, std::span(found).subspan(slab.begin * 17 * 14, slab.size() * 17 * 14));
                });
    EXPECT_LT(test::relative_l2(found, reference::interpolate_at(source, indices)),
              interpolation == Interpolation::nearest ? 1e-12 : 1e-5);
  }
}

TEST_P(DeformationBackend, InvertsAFieldThatTurnsAndDoublesLengths) {
  Deformation deformation(
      grid, {rotation_from_vector({1.5, 0, 1}) * Mat3{{{2.5, 0, 0}, {0, 1, 0}, {0, 0, 0.4}}}, {300, 0, -40}}, 8);
  deformation.coefficients = random_deformation(grid, 8, 3.5).coefficients;
  const DisplacementField field = deformation.field();
  ASSERT_EQ(count_folds(field, 1), 0);
  Grid far = centred_grid({20, 20, 20}, {2, 2, 2});
  far.origin = far.origin + Vec3{300, 0, -40};
  Monitor monitor;
  MemoryStore store;
  const DisplacementField back = field_of(Warp(field).inverse(), far, {backend(), {}, monitor, store});
  int inside = 0;
  for (const Vec3& position : voxel_positions(far)) {
    const Vec3 start = reference::follow_field(far, back.shifts(), position);
    if (CentredGrid{as_int3(grid.size)}.excess(narrowed(inverse(index_to_world(grid))(start))) > 0) continue;
    ++inside;
    ASSERT_LT(norm(reference::follow_field(grid, field.shifts(), start) - position), 5e-4);
  }
  EXPECT_GT(inside, 800);
}

TEST(Deformation, FinerKnotsLeaveItAsItIs) {
  test::check_property(30, [] {
    const Grid grid = centred_grid({test::any_integer(4, 12), test::any_integer(4, 12), test::any_integer(4, 12)},
                                   Vec3{2, 2, 2} + test::any_vector(1.5), rotation_from_vector(test::any_vector(2)));
    Deformation deformation = random_deformation(grid, test::any_real(3, 30), 5, test::any_integer(1, 99));
    const DisplacementField before = deformation.field();
    deformation.refine();
    const DisplacementField after = deformation.field();
    for (size_t at = 0; at < before.shifts().size(); ++at)
      RC_ASSERT(std::abs(before.shifts()[at] - after.shifts()[at]) < 2e-5);
  });
}

TEST(Deformation, TheJacobianOfAnAffineTransformIsItsDeterminantOnAnyAxes) {
  test::check_property(30, [] {
    const Grid grid = centred_grid({5, 4, 6}, Vec3{2, 2, 2} + test::any_vector(1),
                                   rotation_from_vector(test::any_vector(2)) * oblique_axes);
    const Mat3 matrix{{Vec3{1.2, 0, 0} + test::any_vector(0.3), Vec3{0, 1, 0} + test::any_vector(0.3), {0, 0, 1}}};
    const DisplacementField field = Deformation(grid, {matrix, test::any_vector(9)}, 5).field();
    const Samples determinants = jacobian_of(field);
    for (const float value : determinants.all()) RC_ASSERT(std::abs(value - determinant(matrix)) < 2e-5);
    RC_ASSERT(count_folds(field, determinant(matrix)) == 0);
  });
}

TEST(Deformation, AFoldOfOneVoxelIsCountedThoughCentralDifferencesMissIt) {
  const Grid grid = centred_grid({7, 6, 5}, {1, 1, 1});
  for (int axis = 0; axis < 3; ++axis) {
    const Samples shifts(3 * grid.samples());
    shifts.all()[axis * grid.samples() + offset_of({3, 2, 2}, as_int3(grid.size))] = 1.2F;
    const Samples determinants = jacobian_of({grid, shifts});
    EXPECT_GT(std::ranges::min(determinants.all()), 0);
    EXPECT_EQ(count_folds({grid, shifts}, 1), 2);
  }
}

TEST(FieldOfView, IsACylinderAlongAnyAxisAndNoOtherShape) {
  const Grid grid = centred_grid({40, 44, 42}, {2.2, 2, 2.1});
  const auto found = [&](auto is_inside, float noise = 1) {
    std::vector<float> values = test::noise(grid.samples());
    int64_t outside = 0;
    for (size_t at = 0; const Vec3& p : voxel_positions(grid)) {
      values[at] *= noise;
      if (!is_inside(p)) values[at] = -1000, ++outside;
      ++at;
    }
    const std::optional<double> diameter = keep_field_of_view(grid, values);
    EXPECT_EQ(std::ranges::count_if(values, [](float value) { return std::isnan(value); }), diameter ? outside : 0);
    return diameter.value_or(0);
  };
  for (int axis = 0; axis < 3; ++axis) {
    const auto tapering = [=](const Vec3& p) {
      return std::hypot(p[(axis + 1) % 3] - 1, p[(axis + 2) % 3]) < std::min(40.0, 4 * (38 - std::abs(p[axis])));
    };
    EXPECT_NEAR(found(tapering), 80, 1);
  }
  const auto within = [](double radius) { return [=](const Vec3& p) { return std::hypot(p.x, p.y) < radius; }; };
  EXPECT_NEAR(found(within(30)), 60, 1);
  EXPECT_EQ(found(within(24)), 0);     // Too narrow.
  EXPECT_EQ(found(within(40), 0), 0);  // Without noise it is a drawn phantom.
  EXPECT_EQ(found([](const Vec3& p) { return norm(p) < 40; }), 0);
  EXPECT_EQ(found([](const Vec3& p) { return std::hypot(p.x / 0.8, p.y) < 40; }), 0);
  EXPECT_EQ(found([](const Vec3& p) { return std::max(std::abs(p.x), std::abs(p.y)) < 35; }), 0);
}

TEST(Contours, SlicesAreAsThickAsTheirOwnStructureShows) {
  // For each structure its heights, and then where its slices begin and end.
  using Heights = std::vector<double>;
  const auto extents = [](const std::vector<Heights>& heights) {
    return transformed<Heights>(slice_extents(heights, 2), [](const std::vector<SliceExtent>& slices) {
      Heights ends;
      for (const SliceExtent& slice : slices) {
        const bool continues = !ends.empty() && std::abs(ends.back() - slice.low) < 1e-9;
        continues ? ends.pop_back() : ends.push_back(slice.low);
        ends.push_back(slice.high);
      }
      return ends;
    });
  };
  const Heights body{0, 3, 6, 9, 12, 15, 18, 21, 24};
  const std::vector<std::pair<Heights, Heights>> beside_body{{{5, 6, 7, 8, 9, 10}, {4.5, 10.5}},
                                                             {{6.5, 7.5, 8.5}, {6, 9}},
                                                             {{3.125, 6.125, 9.125}, {1.625, 10.625}},
                                                             {{6, 12}, {4.5, 7.5, 10.5, 13.5}},
                                                             {{0, 3, 12, 21, 24}, {-1.5, 4.5, 10.5, 13.5, 19.5, 25.5}},
                                                             {{9, 9}, {7.5, 10.5}},
                                                             {{}, {}}};
  for (const auto& [heights, expected] : beside_body)
    EXPECT_EQ(extents({body, heights}), (std::vector<Heights>{{-1.5, 25.5}, expected}));
  EXPECT_EQ(extents({{9, 45}}).front(), (Heights{8, 10, 44, 46}));
  EXPECT_EQ(extents({{0, 3, 21, 39, 42}}).front(), (Heights{-1.5, 4.5, 19.5, 22.5, 37.5, 43.5}));
  EXPECT_EQ(extents({{0, 5, 10, 13.5, 15.5, 17.5}, {5, 10, 13.5}}), (std::vector<Heights>{{-2.5, 18.5}, {2.5, 15.25}}));
}

TEST(Contours, AMaskHoldsTheAreaOfItsPolygonsTimesTheirSpacing) {
  test::check_property(40, [] {
    const Mat3 axes = rotation_from_vector(test::any_vector(2));
    const double spacing = test::any_real(1, 5), outer = test::any_real(6, 15), inner = test::any_real(1, 4);
    Structure rings;
    // Two stacks with slices between them that have no contours.
    for (const int slice : {0, 1, 2, 7, 8}) {
      for (const double reach : {outer, inner}) {
        Contour& diamond = rings.contours.emplace_back();
        for (const Vec3& corner : {Vec3{reach, 0}, Vec3{0, reach}, Vec3{-reach, 0}, Vec3{0, -reach}})
          diamond.push_back(axes * (corner + Vec3{3.3, -7, slice * spacing}));
      }
    }
    const ContourSlices slices({&rings, 1}, centred_grid({9, 9, 9}, Vec3{2, 2, 2} + test::any_vector(1.5)), "rings");
    const Samples shares = slices.shares_of(0);
    const double volume =
        std::reduce(shares.all().begin(), shares.all().end(), 0.0) * std::abs(determinant(slices.grid_of(0).steps()));
    RC_ASSERT(std::abs(volume / (5 * spacing * 2 * (outer * outer - inner * inner)) - 1) < 0.005);
  });
}

}  // namespace
}  // namespace twinvox::registration
