#include "tests/reference/corrections.h"

#include <gmock/gmock.h>

#include "core/quantile.h"
#include "ct/fdk/reconstruct.h"
#include "ct/preprocess/raw_views.h"
#include "ct/preprocess/scan.h"
#include "ct/preprocess/stripes.h"
#include "tests/support/backends.h"
#include "tests/support/data.h"
#include "tests/support/property.h"

namespace twinvox::test {
namespace {

/// A scan in memory, with what is to be done to it.
struct RawScan {
  RawScan(const Size3& size, const std::function<double(int64_t column, int64_t row, int64_t view)>& value,
          double sdd = 0)
      : stored{centred_grid(size, {0.01, 0.01, 1}), {}},
        settings{.orbit = ct::SimpleOrbit{{.sid = 100, .sdd = sdd}}, .is_finite = true} {
    for (int64_t at = 0; at < stored.grid.samples(); ++at)
      stored.samples.push_back(static_cast<float>(value(at % size[0], at / size[0] % size[1], at / size[0] / size[1])));
  }

  ct::Scan& open() {
    if (settings.values == ct::StoredValues::counts || settings.flat_field != nullptr) {
      settings.read_counts = [this](int64_t view, Range rows, std::span<uint16_t> counts) {
        const float* first = &stored.samples[(view * stored.grid.size[1] + rows.begin) * stored.grid.size[0]];
        std::transform(first, first + counts.size(), counts.begin(),
                       [](float count) { return static_cast<uint16_t>(count); });
      };
    }
    scan.emplace(source.emplace(stored.grid, stored.samples), settings, ct::Scan::Rows::across_axis, findings);
    scan->prepare({*host_backend(), {}, monitor, store});
    return *scan;
  }

  std::vector<float> integrals() {
    const Source& views = open().views(store);
    std::vector<float> all(views.grid().samples());
    const auto [columns, rows, count] = views.grid().size;
    for (int64_t view = 0; view < count; ++view)
      views.read(view, {0, rows}, std::span(all).subspan(view * columns * rows, columns * rows));
    return all;
  }

  Image stored;
  ct::ScanSettings settings;
  Findings findings;
  Monitor monitor;
  MemoryStore store;
  std::optional<ArraySource> source;
  std::optional<ct::Scan> scan;
};

class Corrections : public OnBackend {
 protected:
  static constexpr Size3 size{150, 70, 5};

  /// Compares the volume from the stored pixels, in several slabs and batches, with that from these line integrals.
  static void expect_volume_of(RawScan& raw, const std::vector<float>& integrals, double tolerance) {
    ct::Scan& scan = raw.open();
    const Grid& detector = scan.grid();
    const double voxel = detector.spacing.x / scan.geometry().magnification();
    const ct::FdkProblem problem(scan.geometry(), detector,
                                 centred_grid({detector.size[0], detector.size[1], 3}, {voxel, voxel, voxel}), {},
                                 raw.findings);
    const ct::PlanWishes wishes{.least_slabs = 3, .most_batch_views = 2};
    const ct::RawViews* stored = scan.raw_views(raw.store);
    const Source& views = scan.views(raw.store);
    EXPECT_EQ(plan_fdk(problem, views, {0, 1}, backend(), {}, wishes, stored).raw != nullptr, backend().is_gpu());
    EXPECT_LT(relative_l2(reconstruct(problem, views, backend(), {}, wishes, stored),
                          reconstruct(problem, ArraySource(detector, integrals), *host_backend())),
              tolerance);
  }

  static RawScan rough_counts(double sdd = 0) {
    const std::vector<float> rough = noise(size[0] * size[1] * size[2]);
    return {size,
            [&](int64_t x, int64_t y, int64_t view) {
              const float random = rough[(view * size[1] + y) * size[0] + x];
              return std::floor((x + y) / 20 % 2 == 0 ? 2000 : 9000) +
                     std::floor(random < 0.01 ? 20000 : 1000 * random);
            },
            sdd};
  }

  /// Minus the logarithm of what `transmissions` makes of each stored view.
  static std::vector<float> expected(const RawScan& raw,
                                     const std::function<reference::Frame(reference::Frame, int64_t)>& transmissions,
                                     double hardening = 0) {
    std::vector<float> integrals;
    for (int64_t view = raw.settings.steps.lower_crop[2]; view < size[2]; ++view) {
      const auto first = raw.stored.samples.begin() + view * size[0] * size[1];
      for (const double share : transmissions({size[0], size[1], {first, first + size[0] * size[1]}}, view).pixels)
        integrals.push_back(static_cast<float>(-std::log(share) * (1 - hardening * std::log(share))));
    }
    return integrals;
  }
};

TEST_P(Corrections, InterpolateFlatsFillTheirGapsRemoveZingersAndHarden) {
  RawScan raw = rough_counts(150);
  FlatField field{noise(size[0] * size[1], 2), {noise(size[0] * size[1], 3), noise(size[0] * size[1], 4)}, {}};
  for (std::vector<float>& beam : field.beams)
    for (float& count : beam) count = count < 0.05 ? NAN : 10000 + 500 * count;
  std::fill_n(&field.beams[0][31 * size[0] - 40], size[0] + 45, NAN);
  for (const float share : {0.0F, 0.25F, 0.5F, 0.75F, 1.0F}) field.exposures.push_back({{0, 1}, {1 - share, share}});
  raw.settings.values = ct::StoredValues::transmissions;
  raw.settings.flat_field = &field;
  raw.settings.steps = {.zingers = 0.9, .lower_crop = {3, 3, 1}, .binning = {2, 2, 1}, .water_polynomial = {0, 1, 0.2}};
  const auto corrected = [&](reference::Frame counts, int64_t view) {
    for (size_t at = 0; at < counts.pixels.size(); ++at) {
      counts.pixels[at] -= field.dark[at];
      counts.pixels[at] /=
          field.beams[0][at] + static_cast<double>(view) / 4 * (field.beams[1][at] - field.beams[0][at]);
    }
    return binned(without_zingers(with_gaps_filled(counts, 1), 0.9), 4, 2);
  };
  expect_volume_of(raw, expected(raw, corrected, 0.2), 1e-5);
}

TEST_P(Corrections, RetrieveThePhaseOfParallelAndConeBeams) {
  for (const double magnification : {1, 4}) {
    RawScan raw = rough_counts(magnification == 1 ? 0 : 400);
    const double delta_beta = 2400 / magnification / magnification;
    raw.settings.values = magnification == 1 ? ct::StoredValues::counts : ct::StoredValues::reals;
    raw.settings.steps = {.open_beam = 25000, .delta_beta = delta_beta, .water_polynomial = {0, 1, 0.1}};
    raw.settings.beam = {.energy_kev = 20, .propagation_mm = magnification == 1 ? std::optional(30.0) : std::nullopt};
    const double distance = magnification == 1 ? 30 : 300 / magnification, pixel = 0.01 / magnification;
    const auto retrieved = [&](reference::Frame counts, int64_t /*view*/) {
      for (double& count : counts.pixels) count /= 25000;
      return paganin_filtered(counts, pi * 1.23984e-6 / 20 * distance * delta_beta / (pixel * pixel));
    };
    // The tiles' margins and the reference's kernel both leave out a little of the filter's tail.
    expect_volume_of(raw, expected(raw, retrieved, 0.1), 1e-3);
    expect_volume_of(raw, raw.integrals(), 2e-5);
  }
}

/// A centred cylinder with an edge at 80% of the detector, and a bead 40% off the axis.
double cylinder_and_bead(int64_t column, int64_t columns, int64_t view, int64_t views) {
  const double u = (2 * static_cast<double>(column) + 1) / static_cast<double>(columns) - 1;
  const double off = u - 0.4 * std::cos(2 * pi * static_cast<double>(view) / static_cast<double>(views));
  return 2 * std::sqrt(std::max(0.0, 0.64 - u * u)) + 4 * std::sqrt(std::max(0.0, 0.0009 - off * off));
}

TEST_P(Corrections, RemoveDriftBadPixelsAndPartialRingsAsTheHostDoes) {
  RawScan raw(
      {96, 40, 72},
      [](int64_t x, int64_t y, int64_t view) {
        const double stripe = (x + y) % 17 == 0 && view > y ? 0.05 : 0, drift = 0.002 * static_cast<double>(view);
        return x == y + 20 ? 0 : std::round(40000 * std::exp(-cylinder_and_bead(x, 96, view, 72) - stripe - drift));
      },
      150);
  raw.settings.values = ct::StoredValues::counts;
  raw.settings.steps = {.open_beam = 40000, .drift = true};
  raw.settings.faults = {.bad_pixels = true, .ring_width = 2, .partial_rings = true};
  expect_volume_of(raw, raw.integrals(), 1e-5);
}

TWINVOX_ON_BOTH_BACKENDS(Corrections);

constexpr int64_t sinogram_columns = 512, sinogram_views = 180;

/// The root mean square of what is left of a flaw in some columns.
double error_left(const std::function<double(int64_t column, int64_t view)>& flaw, const ct::FaultSearch& faults,
                  const ct::Preprocessing& steps = {}, Range columns = {0, sinogram_columns}) {
  const auto truth = [](int64_t x, int64_t view) {
    return cylinder_and_bead(x, sinogram_columns, view, sinogram_views);
  };
  RawScan raw({sinogram_columns, 1, sinogram_views},
              [&](int64_t x, int64_t, int64_t view) { return truth(x, view) + flaw(x, view); });
  raw.settings.faults = faults, raw.settings.steps = steps;
  const std::vector<float> found = raw.integrals();
  double sum = 0;
  for (int64_t view = 0; view < sinogram_views; ++view)
    for (int64_t x = columns.begin; x < columns.end; ++x)
      sum += std::pow(found[view * sinogram_columns + x] - truth(x, view), 2);
  return std::sqrt(sum / static_cast<double>(sinogram_views * columns.size()));
}

TEST(Rings, GoEvenIfWide) {
  const auto wide = [](int64_t x, int64_t) { return x >= 290 && x < 302 ? 0.08 : x == 200 ? -0.08 : 0; };
  EXPECT_LT(error_left(wide, {.ring_width = 16}), 0.2 * error_left(wide, {}));
  EXPECT_GT(error_left(wide, {.ring_width = 2}), 0.8 * error_left(wide, {}));
}

TEST(Rings, GoEvenIfPartial) {
  const auto partial = [](int64_t x, int64_t view) {
    return (x == 230 && view < 55) || (x == 301 && view > 73 && view < 140) ? 0.08 : 0;
  };
  EXPECT_LT(error_left(partial, {.ring_width = 2, .partial_rings = true}), 0.3 * error_left(partial, {}));
  EXPECT_GT(error_left(partial, {.ring_width = 2}), 0.8 * error_left(partial, {}));
}

TEST(Rings, LeaveTheEdgeOfACentredCylinderAndABead) {
  for (const int64_t width : {2, 16})
    EXPECT_LT(error_left([](int64_t, int64_t) { return 0; }, {.ring_width = width, .partial_rings = true}), 2e-3)
        << width;
}

TEST(Rings, UseTrueMedians) {
  check_property(30, [] {
    const std::vector<float> line = noise(any_integer(70, 300), any_integer(0, 1000));
    const int reach = any_integer(0, 34), x = any_integer(reach, static_cast<int>(line.size()) - 1 - reach);
    std::vector<float> window(line.begin() + x - reach, line.begin() + x + reach + 1);
    RC_ASSERT(ct::running_median(line, reach)[x] == quantile_of(window, 0.5));
  });
}

TEST(Drift, IsFoundInTheAirBesideTheObject) {
  const auto flicker = [](int64_t, int64_t view) {
    return 0.001 * static_cast<double>(view) + 0.03 * static_cast<double>(view % 3);
  };
  EXPECT_LT(error_left(flicker, {}, {.drift = true}), 1e-6);
  const auto in_a_bath = [&](int64_t x, int64_t view) { return 1 + flicker(x, view); };
  EXPECT_THAT(input_error_of([&] { error_left(in_a_bath, {}, {.drift = true}); }), testing::HasSubstr("see air"));
}

}  // namespace
}  // namespace twinvox::test
