#include <numeric>

#include "backend/dwi_operations.h"
#include "core/error.h"
#include "dwi/acquisition/images.h"
#include "dwi/eddy/problem.h"
#include "dwi/eddy/slice_sums.h"
#include "tests/reference/epi.h"
#include "tests/support/backends.h"
#include "tests/support/data.h"

namespace twinvox::test {
namespace {

/// A series of an awkward size: each volume has another pose, cubic field, and axis or sign of phase encoding.
class Engine : public OnBackend {
 protected:
  static constexpr int64_t volumes = 19;

  Engine() {
    const Linear susceptibility{{0.2, -0.3, 0.25}, 3};
    for (int64_t at = 0; at < voxels; ++at) {
      field[at] = susceptibility(exact.position(at));
      for (int axis = 0; axis < 3; ++axis) field[(axis + 1) * voxels + at] = susceptibility.slope[axis];
    }
    for (int64_t n = 0; n < volumes; ++n) {
      std::vector<double> row;
      for (const float value : noise(26, n + 10)) {
        const size_t k = row.size();
        row.push_back((value - 0.5) * (k < 3 ? 5 : k < 6 ? 0.2 : k < 9 ? 0.6 : k < 15 ? 6e-3 : k < 25 ? 1e-4 : 10));
      }
      truth.push_back({row, static_cast<int>(n % 3), n % 2 == 0 ? 0.05 : -0.04, susceptibility});
      correction.warps.push_back(warp_of(truth.back()));
    }
  }

  EpiWarp warp_of(const reference::EpiVolume& volume) const {
    const std::vector<double>& p = volume.parameters;
    VolumeParameters placement{pose_from_eddy({p[0], p[1], p[2], p[3], p[4], p[5]})};
    for (int k = 1; k <= max_field_terms; ++k) placement.eddy_hz[k % max_field_terms] = p[5 + k];
    return warps_of(std::array{placement}, std::array{Encoding{.axis = volume.axis, .readout = volume.readout}},
                    grid)[0];
  }

  std::unique_ptr<SeriesEngine> corrected(int64_t device_bytes = INT64_MAX) {
    auto engine = backend().dwi().open(
        {grid, volumes, samples, distance, field, !correction.slice_warps.empty(), !correction.field_changes.empty()},
        device_bytes);
    missed = engine->correct(correction, replaced_slices);
    return engine;
  }
  std::vector<float> read(SeriesEngine& engine, Range range = {0, volumes}) const {
    std::vector<float> values(range.size() * voxels, NAN);
    engine.read(range, values);
    return values;
  }
  std::span<float> volume(int64_t n) { return std::span(samples).subspan(n * voxels, voxels); }

  /// Turns phase encoding into the slices, and gives each slice the pose of its volume plus `stray(slice)`.
  void move_slices(const std::function<RigidParameters(int)>& stray) {
    for (int64_t n = 0; n < volumes; ++n) {
      truth[n].axis %= 2;
      correction.warps[n] = warp_of(truth[n]);
      for (int z = 0; z < grid.size.z; ++z) {
        slice_truth.push_back(truth[n]);
        for (int k = 0; k < 6; ++k) slice_truth.back().parameters[k] += stray(z)[k];
        correction.slice_warps.push_back(warp_of(slice_truth.back()));
      }
    }
  }
  /// Odd and even slices go opposite ways, as in an interleaved volume.
  static RigidParameters zigzag(int z) {
    const double sign = z % 2 == 0 ? 1 : -1;
    return {0.9 * sign, 0.1 * z - 0.8, 0.6 * sign, 0.01 * sign, -0.015 * sign, 0.002 * z};
  }

  /// Makes the field of every volume change with a pitch and a roll of its own.
  void vary_field() {
    const Linear changes[] = {{{0.05, 0.04, -0.03}, 1}, {{-0.02, 0.06, 0.05}, -2}};
    for (const Linear& change : changes) {
      for (int64_t at = 0; at < voxels; ++at) correction.field_changes.push_back(change(exact.position(at)));
    }
    const auto tilt = [&](EpiWarp& warp, reference::EpiVolume& known) {
      warp.pitch = degrees(known.parameters[3]);
      warp.roll = degrees(known.parameters[4]);
      known.susceptibility = known.susceptibility + warp.pitch * changes[0] + warp.roll * changes[1];
    };
    for (size_t n = 0; n < truth.size(); ++n) tilt(correction.warps[n], truth[n]);
    for (size_t k = 0; k < slice_truth.size(); ++k) tilt(correction.slice_warps[k], slice_truth[k]);
  }

  static double smooth_head(const Vec3& p) {
    return 2 + std::sin(0.2 * p.x + 0.1 * p.z) * std::cos(0.15 * p.y) + std::sin(0.2 * p.z);
  }
  /// What a slice with these parameters records of that head.
  static double recorded_of_head(const reference::EpiGrid& on, const reference::EpiVolume& known, int64_t offset) {
    const reference::Source source = reference::source_of(on, known, on.position(offset));
    return smooth_head(source.point) / source.jacobian;
  }
  void record_head(int64_t n) {
    for (int64_t at = 0; at < voxels; ++at) volume(n)[at] = recorded_of_head(exact, truth_at(n, at), at);
  }
  const reference::EpiVolume& truth_at(int64_t n, int64_t offset) const {
    return slice_truth[n * grid.size.z + offset / grid.slice_voxels()];
  }
  std::vector<int64_t> middle() const {
    std::vector<int64_t> offsets;
    for (int64_t at = 0; at < voxels; ++at) {
      if (norm(exact.position(at)) < 10) offsets.push_back(at);
    }
    return offsets;
  }
  double error_against_head(const std::vector<float>& found) const {
    double squares = 0;
    for (const int64_t at : middle()) squares += std::pow(found[at] - smooth_head(exact.position(at)), 2);
    return std::sqrt(squares / middle().size());
  }

  /// How far an index lies inside the outermost voxels.
  double depth_of(const Vec3& index, int ignored_axis = -1) const {
    double depth = HUGE_VAL;
    for (int axis = 0; axis < 3; ++axis) {
      if (axis != ignored_axis) depth = std::min({depth, index[axis], exact.size[axis] - 1 - index[axis]});
    }
    return depth;
  }

  const CentredGrid grid{{23, 19, 17}, {2, 2.5, 3}};
  const reference::EpiGrid exact{{23, 19, 17}, {2, 2.5, 3}};
  const int64_t voxels = grid.voxels();
  std::vector<float> samples = noise(volumes * voxels), field = std::vector<float>(4 * voxels);
  std::vector<std::uint8_t> distance = std::vector<std::uint8_t>(voxels), missed;
  std::vector<reference::EpiVolume> truth, slice_truth;
  Correction correction;
  ReplacedSlices replaced_slices;
};

TEST_P(Engine, CorrectsAsTheDefinitionSays) {
  replaced_slices[{1, 4}] = noise(grid.slice_voxels(), 5);
  for (const bool periodic : {true, false}) {
    correction.periodic = periodic;
    const auto engine = corrected();
    for (const int64_t n : {0, 1, 17}) {
      std::vector<float> acquired(volume(n).begin(), volume(n).end());
      if (n == 1) std::ranges::copy(replaced_slices[{1, 4}], &acquired[4 * grid.slice_voxels()]);
      EXPECT_LT(relative_l2(read(*engine, {n, n + 1}), reference::corrected(exact, truth[n], acquired, periodic)),
                1e-5);
    }
  }
}

TEST_P(Engine, MarksWhatAnyVolumeMissedAndSkipsWhatIsOutOfReach) {
  std::fill_n(distance.begin(), 100, corrected_reach + 1);
  for (const bool wrapped_is_missed : {true, false}) {
    correction.wrapped_is_missed = wrapped_is_missed;
    const std::vector<float> values = read(*corrected(), {2, 3});
    EXPECT_EQ(std::count(values.begin(), values.end(), 0), 100);
    int wrong = 0;
    for (int64_t at = 100; at < voxels; ++at) {
      double depth = HUGE_VAL;
      for (const reference::EpiVolume& known : truth) {
        const Vec3 index = exact.index(reference::recorded_position(exact, known, exact.position(at)));
        depth = std::min(depth, depth_of(index, wrapped_is_missed ? -1 : known.axis));
      }
      wrong += std::abs(depth) > 1e-4 && (depth < 0) != (missed[at] != 0) ? 1 : 0;
    }
    EXPECT_EQ(wrong, 0);
  }
}

TEST_P(Engine, SmoothsAndInterpolatesLinearly) {
  std::ranges::fill(samples, 0.0F);
  std::ranges::fill(field, 0.0F);
  samples[offset_of({10, 9, 8}, grid.size)] = 1;
  correction.warps.assign(volumes, {.translation = {0.5, 0, 0}});
  correction.interpolator = linear_interpolator();
  correction.smoothing = {Taps{}, gaussian_taps(1), gaussian_taps(0.6)};
  const std::vector<float> values = read(*corrected(), {0, 1});
  const float across = correction.smoothing[1].taps[2] * correction.smoothing[2].taps[1];
  EXPECT_NEAR(values[offset_of({10, 11, 7}, grid.size)], 0.75 * across, 1e-7);
  EXPECT_NEAR(values[offset_of({9, 7, 9}, grid.size)], 0.25 * across, 1e-7);
  EXPECT_NEAR(std::reduce(values.begin(), values.end(), 0.0), 1, 1e-5);
}

TEST_P(Engine, FillsUnseenVoxelsFromTheirGroupAndMixes) {
  const auto engine = corrected();
  std::vector<float> expected = read(*engine), means(2 * voxels);
  std::vector<int> groups(volumes, 1);
  groups[0] = groups[7] = groups[8] = 0;
  int filled = 0;
  for (int64_t at = 0; at < 2 * voxels; ++at) {
    const int64_t voxel = at % voxels;
    double all = 0, members = 0, seen = 0, seers = 0;
    std::vector<int64_t> blind;
    for (int64_t n = 0; n < volumes; ++n) {
      if (groups[n] != at / voxels) continue;
      const Vec3 index = exact.index(reference::recorded_position(exact, truth[n], exact.position(voxel)));
      const bool saw = depth_of(index, truth[n].axis) >= -0.25;
      all += expected[n * voxels + voxel], ++members;
      saw ? void((seen += expected[n * voxels + voxel], ++seers)) : blind.push_back(n);
    }
    means[at] = seers > 0 ? seen / seers : all / members;
    for (const int64_t n : blind) expected[n * voxels + voxel] = means[at], ++filled;
  }
  const GroupMeans group_means = engine->group_means(groups, std::array<int64_t, 2>{5, 4000});
  EXPECT_GT(filled, 1000);
  EXPECT_LT(relative_l2(group_means.means, means), 1e-6);
  const std::vector<float> surveyed = read(*engine);
  EXPECT_LT(relative_l2(surveyed, expected), 1e-6);
  EXPECT_EQ(group_means.samples[2 * 18 + 1], surveyed[18 * voxels + 4000]);

  const std::vector<float> weights = noise(volumes * volumes, 3);
  std::vector<double> mixed(samples.size());
  for (int64_t k = 0; k < volumes * volumes; ++k) {
    for (int64_t at = 0; at < voxels; ++at)
      mixed[k / volumes * voxels + at] += double{weights[k]} * surveyed[k % volumes * voxels + at];
  }
  engine->mix(weights);
  EXPECT_LT(relative_l2(read(*engine), mixed), 1e-6);
}

TEST_P(Engine, RendersWhereTheVolumeWasAcquired) {
  const auto engine = corrected();
  for (const int64_t n : {3, 4, 5}) {
    const reference::Distorted expected = reference::distorted(exact, truth[n], read(*engine, {n, n + 1}));
    std::vector<float> found;
    std::vector<double> wanted;
    for (const auto& [id, slice] : engine->render(std::array{SliceId{n, 6}, SliceId{n, 9}})) {
      for (int64_t at = 0; at < std::ssize(slice); ++at) {
        const int64_t offset = id.slice * grid.slice_voxels() + at;
        if (std::min(depth_of(expected.sources[offset]), depth_of(exact.index(exact.position(offset)))) < 3) continue;
        found.push_back(slice[at]);
        wanted.push_back(expected.values[offset]);
      }
    }
    EXPECT_GT(found.size(), 200);
    EXPECT_LT(relative_l2(found, wanted), 4e-4);  // The displacement is inverted between voxels along a line.
  }
}

TEST_P(Engine, SumsTheResidualAndItsDerivatives) {
  for (int64_t at = 0; at < std::ssize(samples); ++at) {
    const Vec3 p = exact.position(at % voxels);
    const int64_t number = at / voxels;
    samples[at] = 2 + std::sin(0.2 * p.x + 0.1 * p.z) * std::cos(0.15 * p.y) + std::sin(0.13 * p.z + 0.3 * number);
  }
  std::vector<std::uint8_t> mask(voxels);
  for (int64_t at = 0; at < voxels; ++at) mask[at] = norm(exact.position(at) - Vec3{2, -2, 1}) < 11 ? 1 : 0;
  distance = distance_to(mask, grid.size);
  correction.reach = UINT8_MAX;
  const auto engine = corrected();
  std::vector<float> shifted(volumes * volumes);
  for (int64_t n = 0; n < volumes; ++n) shifted[n * volumes + (n + 1) % volumes] = 1;
  engine->mix(shifted);

  constexpr int64_t n = 4;
  const std::vector<float> prediction = read(*engine, {n, n + 1});
  const reference::Distorted expected = reference::distorted(exact, truth[n], prediction);
  std::vector<int64_t> compared;
  for (int64_t at = 0; at < voxels; ++at) {
    if (distance[offset_of(grid.nearest(narrowed(expected.sources[at])), grid.size)] <= compared_reach)
      compared.push_back(at);
  }
  const auto product = [&](const auto& a, const auto& b) {
    return std::transform_reduce(compared.begin(), compared.end(), 0.0, std::plus(),
                                 [&](int64_t at) { return a(at) * b(at); });
  };
  const auto one = [](int64_t) { return 1.0; };
  const auto residual = [&](int64_t at) { return volume(n)[at] - expected.values[at]; };

  for (const int terms : {0, 4, 10, 20}) {
    const SliceSums sums{grid.size.z, terms, engine->compare(terms)};
    const auto total = [&](int row, int column) {
      double sum = 0;
      for (int64_t z = 0; z < sums.slices; ++z) sum += sums.of(n, z)[product_of(row, column)];
      return sum;
    };
    const int last = column_of(Extra::residual, terms), ones = column_of(Extra::one, terms);
    EXPECT_NEAR(total(ones, ones) / product(one, one), 1, 3e-3);
    EXPECT_NEAR(total(last, last) / product(residual, residual), 1, 3e-3);

    // Pairs of a column and the parameter that it is the derivative by. Fields couple them by a few percent.
    for (const auto& [column, parameter] : {std::pair{0, 0}, {2, 2}, {6, 25}, {8, 7}, {13, 12}, {17, 16}}) {
      if (column >= rigid_parameters + terms || (terms != 0 && terms != 20 && column < terms)) continue;
      reference::EpiVolume nudged = truth[n];
      nudged.parameters[parameter] += 1e-7;
      const std::vector<double> moved = reference::distorted(exact, nudged, prediction).values;
      const auto slope = [&](int64_t at) { return (moved[at] - expected.values[at]) / 1e-7; };
      const double scale = std::sqrt(product(slope, slope) * product(residual, residual));
      EXPECT_NEAR(total(last, column) / scale, product(slope, residual) / scale, 0.025) << column;
      EXPECT_NEAR(total(column, column) / product(slope, slope), 1, 0.03) << column;
    }
  }
}

TEST_P(Engine, FollowsAFieldThatVariesOrLeavesItIn) {
  vary_field();
  const auto engine = corrected();
  for (const int64_t n : {0, 2}) {
    EXPECT_LT(relative_l2(read(*engine, {n, n + 1}), reference::corrected(exact, truth[n], volume(n), true)), 1e-5);
  }
  correction.undoes_susceptibility = false;
  truth[1].susceptibility = {};
  EXPECT_LT(relative_l2(read(*corrected(), {1, 2}), reference::corrected(exact, truth[1], volume(1), true)), 1e-5);
}

TEST_P(Engine, SlicesThatKeepStillAreInterpolatedAsAVolume) {
  // Without pitch or roll the two ways are the same, on white noise too.
  for (reference::EpiVolume& known : truth) known.parameters[3] = known.parameters[4] = 0, known.susceptibility = {};
  std::ranges::fill(field, 0.0F);
  for (reference::EpiVolume& known : truth) std::fill(known.parameters.begin() + 8, known.parameters.end(), 0);
  move_slices([](int) { return RigidParameters{}; });
  const auto engine = corrected();
  const std::vector<std::uint8_t> missed_by_slices = missed;
  for (const int64_t n : {0, 1}) {
    EXPECT_LT(relative_l2(read(*engine, {n, n + 1}), reference::corrected(exact, truth[n], volume(n), true)), 2e-5);
  }
  correction.slice_warps.clear();
  corrected();
  EXPECT_TRUE(missed == missed_by_slices);
}

TEST_P(Engine, TakesEachSliceFromItsOwnPose) {
  move_slices(zigzag);
  vary_field();
  for (const int64_t n : {3, 4}) record_head(n);
  const auto engine = corrected();
  for (const int64_t n : {3, 4}) EXPECT_LT(error_against_head(read(*engine, {n, n + 1})), 0.004);
  correction.slice_warps.clear();
  EXPECT_GT(error_against_head(read(*corrected(), {4, 5})), 0.08);
}

TEST_P(Engine, FillsAGapBetweenSlicesFromThePrediction) {
  move_slices([](int z) { return RigidParameters{0, 0, z < 8 ? 7.0 : -7.0}; });
  for (int z = 0; z < grid.size.z; ++z) {
    slice_truth[3 * grid.size.z + z] = truth[3];
    correction.slice_warps[3 * grid.size.z + z] = correction.warps[3];
  }
  for (const int64_t n : {3, 4}) record_head(n);
  const auto engine = corrected();
  const double unguided = error_against_head(read(*engine, {4, 5}));
  std::vector<float> from_the_still_one(volumes * volumes);
  from_the_still_one[4 * volumes + 3] = 1;
  engine->mix(from_the_still_one);
  correction.is_guided = true;
  engine->correct(correction, replaced_slices);
  EXPECT_LT(error_against_head(read(*engine, {4, 5})), std::min(0.02, unguided / 5));
}

TEST_P(Engine, ComparesEachSliceAtItsOwnPose) {
  constexpr int64_t n = 4, z = 7;
  move_slices(zigzag);
  vary_field();
  record_head(n);
  std::vector<std::uint8_t> mask(voxels);
  for (const int64_t at : middle()) mask[at] = 1;
  distance = distance_to(mask, grid.size);
  correction.reach = UINT8_MAX;
  const auto engine = corrected();
  const SliceSums sums{grid.size.z, 0, engine->compare(0)};
  const std::vector<float> rendered = engine->render(std::array{SliceId{n, z}}).begin()->second;

  const reference::EpiVolume& known = slice_truth[n * grid.size.z + z];
  double count = 0, error = 0, across = 0;
  for (int64_t k = 0; k < grid.slice_voxels(); ++k) {
    const int64_t at = z * grid.slice_voxels() + k;
    const Vec3 index = exact.index(reference::source_of(exact, known, exact.position(at)).point);
    if (distance[offset_of(grid.nearest(narrowed(index)), grid.size)] > compared_reach) continue;
    const reference::Source above = reference::source_of(exact, known, exact.position(at) + Vec3{0, 0, 1e-4});
    across += std::pow((smooth_head(above.point) / above.jacobian - recorded_of_head(exact, known, at)) / 1e-4, 2);
    error += std::pow(rendered[k] - volume(n)[at], 2);
    ++count;
  }
  EXPECT_NEAR(sums.sum(n, z, Extra::one), count, 1);
  EXPECT_LT(std::sqrt(error / count), 0.003);
  EXPECT_NEAR(sums.sum(n, z, Extra::residual, Extra::residual) / error, 1, 0.05);
  EXPECT_NEAR(sums.of(n, z)[product_of(2, 2)] / across, 1, 0.07);
}

TEST_P(Engine, GivesTheSameBitsForMovingSlicesInAnyAmountOfMemory) {
  move_slices(zigzag);
  vary_field();
  const auto answers = [&](int64_t device_bytes) {
    correction.is_guided = false;
    const auto engine = corrected(device_bytes);
    EXPECT_EQ(engine->streams(), backend().is_gpu() && device_bytes < INT64_MAX);
    engine->mix(noise(volumes * volumes));
    const std::vector<float> sums = engine->compare(4);
    correction.is_guided = true;
    engine->correct(correction, replaced_slices);
    return std::array{sums, read(*engine)};
  };
  const auto whole = answers(INT64_MAX);
  for (const int64_t device_bytes : {1'050'000, 1'500'000, 2'000'000})
    EXPECT_TRUE(answers(device_bytes) == whole) << device_bytes;
}

TEST_P(Engine, GivesTheSameBitsInAnyAmountOfMemory) {
  replaced_slices[{18, 16}] = noise(grid.slice_voxels(), 5);
  correction.smoothing[0] = gaussian_taps(1);
  std::vector<int64_t> wanted(voxels - 7);
  std::iota(wanted.begin(), wanted.end(), 7);
  const auto answers = [&](int64_t device_bytes) {
    const auto engine = corrected(device_bytes);
    EXPECT_EQ(engine->streams(), backend().is_gpu() && device_bytes < INT64_MAX);
    GroupMeans group_means = engine->group_means(std::vector<int>(volumes, 0), wanted);
    engine->mix(noise(volumes * volumes));
    return std::array{group_means.means, group_means.samples, engine->compare(10), read(*engine)};
  };
  const auto whole = answers(INT64_MAX);
  for (const int64_t device_bytes : {750'000, 1'050'000, 1'600'000})
    EXPECT_TRUE(answers(device_bytes) == whole) << device_bytes;
  if (backend().is_gpu()) {
    EXPECT_THROW(corrected(100'000), BackendError);
  }
}

TWINVOX_ON_BOTH_BACKENDS(Engine);

}  // namespace
}  // namespace twinvox::test
