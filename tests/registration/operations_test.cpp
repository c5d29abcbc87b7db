#include <numeric>

#include "core/error.h"
#include "registration/metric/metric_level.h"
#include "registration/resample/resample.h"
#include "registration/resample/samples.h"
#include "tests/reference/registration.h"
#include "tests/support/backends.h"
#include "tests/support/data.h"
#include "tests/support/property.h"

namespace twinvox::registration {
namespace {

class RegistrationBackend : public test::OnBackend {
 protected:
  /// More points than one part holds on either backend, some of which miss the target under each map.
  Matching matching(bool has_trust) {
    const std::vector<float> random = test::noise(int64_t{5} * 4500, 3);
    points.clear();
    for (size_t at = 0; at < random.size(); at += 5)
      points.push_back(
          {16 * Float3{random[at], random[at + 1], random[at + 2]} - Float3{8, 8, 8}, random[at + 3], random[at + 4]});
    points[0].value = 0, points[1].value = 1;
    return {points,
            {size, values.data(), has_trust ? trust.data() : nullptr, has_trust ? 0.5F : 0, cubic_interpolator().basis},
            13};
  }

  static constexpr Int3 size{17, 13, 11};
  const std::vector<float> values = test::noise(padded(size).product(), 1),
                           trust = test::noise(padded(size).product(), 2);
  const std::vector<IndexMap> maps{{{{1, 0, 0}, {0, 1, 0}, {0, 0, 1}}, {8, 6, 5}},
                                   {{{0.7F, 0.4F, 0.1F}, {-0.4F, 0.7F, 0}, {0, -0.2F, 0.5F}}, {11, 4, 6}}};
  std::vector<MatchPoint> points;
};
TWINVOX_ON_BOTH_BACKENDS(RegistrationBackend);

TEST_P(RegistrationBackend, CountsAsTheReferenceDoes) {
  for (const bool has_trust : {false, true}) {
    const Matching problem = matching(has_trust);
    const auto matcher = backend().registration().open_matcher(problem);
    std::vector<float> found;
    for (const std::uint64_t count : matcher->histograms(maps)) found.push_back(count / whole_count);
    std::vector<double> expected;
    for (const IndexMap& map : maps)
      std::ranges::copy(reference::joint_histogram(problem, map), back_inserter(expected));
    EXPECT_LT(test::relative_l2(found, expected), 1e-5);
    EXPECT_EQ(matcher->histograms(maps), matcher->histograms(maps));
  }
}

TEST_P(RegistrationBackend, GivesTheSlopesOfItsHistograms) {
  const Matching problem = matching(true);
  const int64_t cells = int64_t{problem.bins} * problem.bins;
  const std::vector<float> tables = test::noise(2 * cells, 4);
  const auto matcher = backend().registration().open_matcher(problem);
  const std::vector<double> found = matcher->slopes(maps, tables);
  std::vector<double> expected;
  for (int n = 0; n < 2 * slope_terms; ++n) {
    const auto sum_at = [&](double distance) {
      std::array<double, slope_terms> nudge{};
      nudge[n % slope_terms] = distance;
      const std::vector<double> counts = reference::joint_histogram(problem, maps[n / slope_terms], nudge);
      return std::inner_product(counts.begin(), counts.end(), &tables[n / slope_terms * cells], 0.0);
    };
    expected.push_back((sum_at(1e-6) - sum_at(-1e-6)) / 2e-6);
  }
  EXPECT_LT(test::relative_l2({found.begin(), found.end()}, expected), 1e-4);
  EXPECT_EQ(matcher->slopes(maps, tables), found);
}

TEST_P(RegistrationBackend, ResamplesAsTheReferenceDoesInSlabsOfAnySize) {
  const Grid to = centred_grid({19, 9, 14}, {1.1, 1.7, 0.9}, rotation_from_vector({0, 0, 1}));
  const Affine transform{rotation_from_vector({0.3, -0.2, 0.1}), {0.3, 0.2, -0.1}};
  for (const Size3& from_size : {Size3{17, 13, 5}, Size3{17, 2, 1}}) {
    const Grid from = centred_grid(from_size, {1, 1, 2});
    std::vector<Vec3> indices;
    for (int64_t at = 0; at < to.samples(); ++at) {
      const Int3 voxel = voxel_at(at, as_int3(to.size));
      indices.push_back(inverse(index_to_world(from))(transform(to.position(to_vector({voxel.x, voxel.y, voxel.z})))));
    }
    for (const Interpolation kind : {Interpolation::nearest, Interpolation::linear, Interpolation::spline}) {
      const ResampleSource source{as_int3(from.size), std::span(values).first(from.samples()), kind, -0.01F};
      const auto within = [&](const Limits& limits) {
        std::vector<float> found;
        Monitor monitor;
        resample_planes(source, grid_map(to, transform, from), to.size, {0, to.size[2]}, backend(), limits, monitor,
                        [&](Range, std::span<float> slab) { found.insert(found.end(), slab.begin(), slab.end()); });
        return found;
      };
      EXPECT_LT(test::relative_l2(within({}), reference::interpolate_at(source, indices)), 1e-5);
      EXPECT_EQ(within({resampling_memory(source, to.size, backend().is_gpu())}), within({}));
    }
  }
}

TEST(Similarity, ItsTableIsTheSlopeOfItsInformation) {
  constexpr int bins = 12;
  std::vector<std::uint64_t> counts;
  for (const float random : test::noise(int64_t{bins} * bins)) {
    const auto [row, column] = std::div(static_cast<int>(counts.size()), bins);
    counts.push_back(whole_count * (50 * random + 900.0 / (1 + std::abs(row - column))));
  }
  for (const Metric metric : {Metric::mutual_information, Metric::correlation, Metric::squared_differences}) {
    const Measure measure{metric, bins, 0.9, 0.02};
    std::vector<float> table(counts.size());
    const double before = similarity_of(counts, measure, table).information;
    // Moves four points in two rows opposite ways, which leaves both images' own histograms alone.
    std::vector<std::uint64_t> moved = counts;
    double predicted = 0;
    for (const auto& [cell, change] :
         {std::pair{2 * bins + 3, 4}, {2 * bins + 9, -4}, {8 * bins + 3, -4}, {8 * bins + 9, 4}}) {
      moved[cell] += static_cast<int64_t>(change * whole_count);
      predicted += change * table[cell];
    }
    EXPECT_NEAR(similarity_of(moved, measure, {}).information - before, predicted, 0.02 * predicted);
  }
}

TEST(Affine, AnglesDescribeEveryTurn) {
  test::check_property(200, [] {
    Vec3 angles = test::any_vector(pi);
    if (test::any_integer(0, 2) == 0) angles.x = pi / 2;
    const Mat3 turn = rotation_from_angles(angles);
    RC_ASSERT(is_rotation(turn, 1e-12));
    const Vec3 point = test::any_vector(100);
    RC_ASSERT(norm(rotation_from_angles(angles_of(turn)) * point - turn * point) < 1e-10);
  });
}

TEST(Affine, GridsOverlapIfAPointOfOneLiesInTheOtherAndNotIfTheyAreFarApart) {
  test::check_property(200, [] {
    const Grid from = centred_grid({30, 20, 1}, {1, 2, 0.5}), to = centred_grid({1, 10, 40}, {0.3, 1, 1});
    const Vec3 own = test::any_vector(1), other = test::any_vector(1);
    const Mat3 turn = rotation_from_vector(test::any_vector(2));
    const Affine meeting{
        turn, Vec3{0.14 * other.x, 4.9 * other.y, 19 * other.z} - turn * Vec3{14 * own.x, 19 * own.y, 0.2 * own.z}};
    RC_ASSERT(overlaps(from, meeting, to));
    RC_ASSERT(!overlaps(from, Affine{turn, 21.0 * turn.column(2)}, to));
  });
}

}  // namespace
}  // namespace twinvox::registration
