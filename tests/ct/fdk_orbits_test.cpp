// Filtered backprojection of a helix, of laminography and from a cylindrical detector.

#include <fmt/ranges.h>
#include <gmock/gmock.h>

#include <mutex>
#include <random>

#include "backend/loops.h"
#include "core/parallel.h"
#include "core/text.h"
#include "ct/fdk/reconstruct.h"
#include "ct/geometry/detector_map.h"
#include "tests/reference/helix.h"
#include "tests/support/backends.h"
#include "tests/support/property.h"
#include "tests/support/simulated_scan.h"

namespace twinvox::test {
namespace {

double blob_integral(const std::vector<Ellipsoid>& blobs, const Ray& ray) {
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

constexpr ct::RtkView scanner{.sid = 400, .sdd = 600};

/// The middle of the scan lies at height 0. Negative `turns` run the other way round.
OrbitScan helical_scan(const ct::RtkView& first, double turns, double feed, int views_a_turn = 60) {
  const int64_t views = std::llround(std::abs(turns) * views_a_turn);
  OrbitScan scan{ct::circular_geometry(first, views, std::copysign(360.0 * views / views_a_turn, turns))};
  double place = -0.5 * static_cast<double>(views - 1);
  scan.change_vectors([&](ct::ViewVectors& view) {
    const double height = feed * place++ / views_a_turn;
    view.detector.y += height, view.source.y += view.parallel ? 0 : height;
  });
  return scan;
}

OrbitScan tilted_scan(const ct::RtkView& first, double arc = 360) {
  return {ct::circular_geometry(first, 90, arc), centred_grid({80, 80, 1}, {2.8, 2.8, 1}),
          centred_grid({24, 9, 24}, {4, 4, 4})};
}

/// Long along the axis, so that no orbit about it misses any of its frequencies.
std::vector<Ellipsoid> rods() {
  return {ellipsoid_of({2, 0, -1}, {22, 1e5, 20}, 1), ellipsoid_of({18, 0, 12}, {14, 1e5, 14}, 0.5)};
}

/// No mirror image has them in the same places.
std::vector<Ellipsoid> scattered_blobs() {
  const Vec3 width{14, 14, 14};
  return {ellipsoid_of({24, 10, 6}, width, 1), ellipsoid_of({-10, -24, 20}, width, 1),
          ellipsoid_of({-16, 30, -18}, width, 1)};
}

/// The CPU as a GPU's steps see it: with memory of its own, which only copies reach.
class SeparateMemory final : public Backend, Loops {
 public:
  explicit SeparateMemory(Backend& cpu) : cpu_(cpu), loops_(cpu.loops("test")) {}

  bool is_gpu() const override { return true; }
  CtOperations& ct() override { return cpu_.ct(); }
  DwiOperations& dwi() override { return cpu_.dwi(); }
  RegistrationOperations& registration() override { return cpu_.registration(); }
  Loops& loops(const char* /*stage*/) override { return *this; }
  int64_t peak_device_bytes() const override { return allocated_; }

 private:
  bool is_on_host() const override { return false; }
  std::shared_ptr<void> allocate(int64_t bytes) override {
    allocated_ += bytes;
    return loops_.allocate(bytes);
  }
  void run(const Extent& extent, const AnyStep& step, std::span<double> totals) override {
    loops_.run(extent, step, totals);
  }
  void upload(std::span<const std::byte> from, void* to) override { loops_.upload(from, to); }
  void download(const void* from, std::span<std::byte> to) override { loops_.download(from, to); }
  std::vector<double> dots(const float*, int64_t, const float*, int64_t) override { return {}; }
  void map_axis(const float*, Int3, int, int, BandView, bool, float*) override {}
  void prefilter(const float*, Int3, const std::array<Taps, 3>&, int, float*, float*) override {}

  Backend& cpu_;
  Loops& loops_;
  int64_t allocated_ = 0;
};

class FdkOrbits : public OnBackend {};
TWINVOX_ON_BOTH_BACKENDS(FdkOrbits);

TEST_P(FdkOrbits, AHelixMatchesTheReferenceOnNoise) {
  check_property(24, [] {
    const int rows = any_integer(1, 40);
    const reference::EvenHelix helix{any_real(300, 500), any_real(600, 800), any_real(0, 6), 2 * any_integer(10, 16)};
    const double row_height = 2 * helix.sid / helix.sdd, feed = any_real(0.3, 1.4) * rows * row_height;
    OrbitScan scan = helical_scan({.gantry = degrees(helix.first_angle), .sid = helix.sid, .sdd = helix.sdd}, 4, feed,
                                  helix.views_a_turn);
    scan.move_up(-scan.geometry.views.front().vectors().source.y);
    scan.detector = centred_grid({any_integer(40, 70), rows, 1}, {2, 2, 1});
    const std::array directions{Mat3{}, Mat3{{{1, 0, 0}, {0, 0, -1}, {0, 1, 0}}}, ct::axis_rotation(2, 90),
                                ct::axis_rotation(0, 180), ct::axis_rotation(0, 20) * ct::axis_rotation(2, 10)};
    const double voxel = std::array{0.3, 1.0, 2.4, 4.0}[any_integer(0, 3)];
    scan.volume = centred_grid({any_integer(1, 19), any_integer(1, 35), any_integer(1, 19)}, {voxel, voxel, voxel},
                               directions[any_integer(0, 4)]);
    scan.volume.origin.y += 2 * feed;
    const std::vector<float> pixels = noise(scan.stack().samples());
    reference::EvenHelix rising = helix;
    rising.feed = feed;
    const double error = relative_l2(scan.reconstruct(backend(), pixels, {}, {any_integer(1, 3)}),
                                     reference::weighted_backprojection(rising, scan.stack(), pixels, scan.volume));
    RC_ASSERT(error < 2e-4);
  });
}

TEST_P(FdkOrbits, AnyHelixGivesTheObject) {
  // The detector sees 30 along the axis.
  for (const auto& [turns, feed] : {std::pair(5.0, 24.0), {-5, 24}, {5, -24}, {-3.3, -45}, {14, 7}})
    EXPECT_LT(helical_scan({.gantry = 77, .sid = 400, .sdd = 600}, turns, feed).error_on(backend(), scattered_blobs()),
              0.03)
        << turns << " turns of " << feed;
  for (const ct::RtkView& view :
       {ct::RtkView{.in_plane = 180, .sid = 400, .sdd = 600, .offset_y = 9},
        {.out_of_plane = 1, .in_plane = 2, .sid = 400, .sdd = 600, .source_x = 5, .offset_x = -7},
        {.sid = -400, .sdd = -600},
        {.sid = 400}})
    EXPECT_LT(helical_scan(view, 5, 24).error_on(backend(), scattered_blobs()), 0.03)
        << view.in_plane << " " << view.sdd;
  OrbitScan curved = helical_scan({.sid = 200, .sdd = 300}, 5, 24);
  curved.geometry.cylinder_radius = 300;
  EXPECT_LT(curved.error_on(backend(), scattered_blobs()), 0.03);
}

TEST_P(FdkOrbits, AHelixKeepsItsDensitiesUnderWindowsAndPadding) {
  OrbitScan scan = helical_scan(scanner, 4, 42);
  scan.options.ramp = {.hann_y = 0.5};
  EXPECT_LT(scan.error_on(backend(), rods()), 0.015);
  // A wide rod is the same in every slice, so a circle shows what each option should do to it.
  const std::vector wide{ellipsoid_of({}, {80, 1e5, 80}, 1), ellipsoid_of({}, {20, 1e5, 20}, 1)};
  scan.volume = centred_grid({21, 1, 21}, {4, 4, 4});
  OrbitScan circle = scan;
  circle.geometry = ct::circular_geometry(scanner, 60, 360);
  const std::vector<float> plain = circle.volume_of(backend(), wide);
  for (const ct::RampOptions ramp : {ct::RampOptions{.pad = 0.3}, {.hann = 0.2}}) {
    scan.options.ramp = circle.options.ramp = ramp;
    const std::vector<float> expected = circle.volume_of(backend(), wide);
    EXPECT_LT(relative_l2(scan.volume_of(backend(), wide), expected), relative_l2(plain, expected) / 5) << ramp.pad;
  }
}

TEST_P(FdkOrbits, AHelixDependsOnNeitherOrderNorPlanNorHeight) {
  OrbitScan scan = helical_scan(scanner, 5, 24, 31);
  scan.options.ramp.hann_y = 0.9;
  const std::vector<float> pixels = integrals_of(beaded_body(), scan.geometry, scan.detector).samples;
  const std::vector<float> whole = scan.reconstruct(backend(), pixels);
  for (const ct::PlanWishes wishes : {ct::PlanWishes{2, 40}, {20, 1}})
    EXPECT_LT(relative_l2(scan.reconstruct(backend(), pixels, {}, wishes), whole), 1e-5) << wishes.least_slabs;
  const int threads = thread_count();
  set_thread_count(7);
  EXPECT_EQ(scan.reconstruct(backend(), pixels), whole);
  set_thread_count(threads);

  OrbitScan raised = scan;
  raised.move_up(1e4), raised.volume.origin.y += 1e4;
  EXPECT_LT(relative_l2(raised.reconstruct(backend(), pixels), whole), 1e-5);
  std::ranges::shuffle(scan.geometry.views, std::mt19937(1));
  EXPECT_LT(relative_l2(scan.volume_of(backend(), beaded_body()), whole), 1e-5);
}

TEST_P(FdkOrbits, AHelixTakesTheGpusPathWithinItsMemory) {
  OrbitScan scan = helical_scan(scanner, 5, 24, 30);
  scan.volume = centred_grid({19, 150, 21}, {4, 0.6, 4});
  const std::vector<float> pixels = noise(scan.stack().samples()), expected = scan.reconstruct(backend(), pixels);
  for (const int64_t bytes : {gibibyte, int64_t{300'000}}) {
    SeparateMemory card(backend_named("cpu"));
    EXPECT_LT(relative_l2(scan.reconstruct(card, pixels, {{gibibyte, bytes}}), expected), 1e-4);
    EXPECT_LE(card.peak_device_bytes(), bytes);
    EXPECT_GT(card.peak_device_bytes(), 100'000);
  }
}

TEST_P(FdkOrbits, AHelixMayWobbleAndStepUnevenly) {
  OrbitScan scan = helical_scan(scanner, 5, 24, 120);
  std::mt19937 random(1);
  std::erase_if(scan.geometry.views, [&](const ct::View&) { return random() % 5 == 0; });
  scan.geometry.views.push_back(scan.geometry.views[200]);
  const auto wobble = [&] { return static_cast<double>(random() % 1000) / 1000 - 0.5; };
  scan.geometry.change_parameters([&](ct::RtkView& view) {
    view.source_y += wobble(), view.offset_x += 4 * wobble(), view.offset_y += 2 * wobble();
  });
  EXPECT_LT(scan.error_on(backend(), scattered_blobs()), 0.03);
}

TEST_P(FdkOrbits, ASlabOfAHelixReadsOnlyTheViewsThatSeeIt) {
  struct Watched : Source {
    const Grid& grid() const override { return stack; }
    void read(int64_t view, Range /*rows*/, std::span<float> pixels) const override {
      std::ranges::fill(pixels, 1.0F);
      const std::scoped_lock lock(mutex);
      views.add({view, view + 1});
    }
    Grid stack;
    mutable std::mutex mutex;
    mutable RangeSet views;
  } source;
  OrbitScan scan = helical_scan(scanner, 40, 24);
  scan.volume.size[1] = 2;
  source.stack = scan.stack();
  Findings ignored;
  ct::reconstruct(scan.problem(ignored), source, backend());
  EXPECT_LT(source.views.count(), 2.5 * 60);
}

TEST_P(FdkOrbits, PlansForAHelixFitAnyLimit) {
  OrbitScan scan = helical_scan({.sid = 1000, .sdd = 1500}, 20, 60, 500);
  scan.detector = centred_grid({1024, 256, 1}, {0.4, 0.4, 1});
  scan.volume = centred_grid({1000, 4000, 1000}, {0.25, 0.25, 0.25});
  Findings ignored;
  const ct::FdkProblem problem = scan.problem(ignored);
  check_property(10, [&] {
    const Limits limits{{any_integer(20, 4000) * mebibyte, any_integer(20, 4000) * mebibyte}};
    const ct::FdkPlan plan = ct::plan_fdk(problem, ArraySource(scan.stack(), {}), {0, 4000}, backend(), limits, {});
    RC_ASSERT(plan.memory.host <= limits.memory.host && plan.memory.device <= limits.memory.device);
  });
}

TEST_P(FdkOrbits, LaminographyHasTheRightScaleOnAnyDetector) {
  for (const ct::RtkView& view : {ct::RtkView{.out_of_plane = 30, .sid = 400, .sdd = 600},
                                  {.out_of_plane = -50, .in_plane = 180, .sid = 400, .sdd = 600, .offset_x = 8},
                                  {.out_of_plane = 30, .in_plane = 25, .sid = 400, .sdd = 600},
                                  {.sid = 400, .sdd = 600, .source_y = 300, .offset_y = -150},
                                  {.out_of_plane = 40, .sid = 400}})
    EXPECT_LT(tilted_scan(view).error_on(backend(), rods()), 0.015) << view.out_of_plane << " " << view.in_plane;
}

TEST_P(FdkOrbits, LaminographyGivesOneVolumeWhereverItsDetectorLies) {
  const std::vector body{ellipsoid_of({}, {40, 10, 36}, 0.02), ellipsoid_of({14, 2, 8}, {12, 6, 12}, 0.02)};
  for (const double sdd : {600, 0}) {
    const OrbitScan facing = tilted_scan({.out_of_plane = 45, .sid = 400, .sdd = sdd});
    const std::vector<float> expected = facing.volume_of(backend(), body);
    for (const bool turns : {true, false}) {
      OrbitScan lying = facing;
      lying.change_vectors([&](ct::ViewVectors& view) {
        if (!turns) view.u = {1, 0, 0};
        view.v = cross(view.u, {0, 1, 0});
      });
      const std::vector<float> pixels = integrals_of(body, lying.geometry, lying.detector).samples;
      lying.move_up(700), lying.volume.origin.y += 700;
      const double error = relative_l2(lying.reconstruct(backend(), pixels, {}, {2}), expected);
      EXPECT_LT(error, 0.08) << sdd << " " << turns;
    }
  }
}

TEST_P(FdkOrbits, ACylindricalDetectorTakesEveryWeightOfAFlatOne) {
  struct Case {
    ct::RtkView view;
    double arc, radius;
  };
  for (const auto& [view, arc, radius] : {Case{{.sid = 150, .sdd = 250}, 360, 250},
                                          {{.sid = 150, .sdd = 250}, 240, 250},
                                          {{.in_plane = 2, .sid = 150, .sdd = 250, .offset_x = 70}, 360, 250},
                                          {{.sid = 150, .sdd = 250}, 360, 160},
                                          {{.out_of_plane = 25, .sid = 300, .sdd = 450}, 360, 450}}) {
    OrbitScan scan{ct::circular_geometry(view, 120, arc), centred_grid({80, 40, 1}, {2.8, 2.8, 1}),
                   centred_grid({24, 3, 24}, {4, 4, 4})};
    scan.geometry.cylinder_radius = radius;
    EXPECT_LT(scan.error_on(backend(), rods()), 0.015) << arc << " " << radius << " " << view.offset_x;
  }
}

TEST_P(FdkOrbits, TheSeenRegionOfAHelixIsWhereItIsRight) {
  OrbitScan scan = helical_scan(scanner, 2.5, 36);
  const ct::SeenRegion region(scan.geometry, scan.stack(), true);
  scan.volume = region.grid({}, Vec3{6, 2, 6});
  scan.volume =
      part_of(scan.volume, {Range{0, scan.volume.size[0]}, {-6, scan.volume.size[1] + 6}, {0, scan.volume.size[2]}});
  const std::vector<float> voxels = scan.volume_of(backend(), {ellipsoid_of({}, {60, 1e4, 60}, 1)});
  double worst_inside = 0, best_beyond = HUGE_VAL;
  for (int64_t at = 0; at < std::ssize(voxels); ++at) {
    const Vec3 point = scan.place_of(at);
    const double error = std::abs(voxels[at] - 1);
    if (ct::distance_from_axis(point) > 50) continue;
    if (region.contains(point)) worst_inside = std::max(worst_inside, error);
    if (!region.contains({0, point.y - std::copysign(8, point.y), 0})) best_beyond = std::min(best_beyond, error);
  }
  EXPECT_LT(worst_inside, 0.01);
  EXPECT_GT(best_beyond, 0.03);
  EXPECT_LT(best_beyond, 1);
}

TEST(Orbits, TheSeenRegionOfLaminographyIsWhatEveryViewSees) {
  for (const double sdd : {600, 0}) {
    OrbitScan scan = tilted_scan({.out_of_plane = 35, .sid = 400, .sdd = sdd, .offset_x = 9});
    scan.move_up(50);
    const ct::SeenRegion region(scan.geometry, scan.stack(), true);
    const Grid fitted = region.grid({}, {});
    check_property(300, [&] {
      const Vec3 point{any_real(-100, 100), any_real(-70, 170), any_real(-100, 100)};
      double margin = HUGE_VAL;
      for (int64_t view = 0; view < 90; ++view) {
        const Vec3 pixel = ct::DetectorMap(scan.geometry, view, scan.detector).pixel(point);
        margin = std::min({margin, pixel.x, pixel.y, 79 - pixel.x, 79 - pixel.y});
      }
      RC_ASSERT(std::abs(margin) < 0.1 || region.contains(point) == (margin > 0));
      const Vec3 index = fitted.to_index() * (point - fitted.origin);
      for (int axis = 0; axis < 3 && margin > 0.1; ++axis)
        RC_ASSERT(index[axis] > -0.5 && index[axis] < fitted.size[axis]);
    });
  }
}

TEST(Orbits, ADetectorMapUndoesTheRays) {
  check_property(50, [] {
    ct::Geometry geometry = ct::circular_geometry({any_real(0, 360), any_real(-40, 40), any_real(0, 360), 300,
                                                   500.0 * any_integer(0, 1), 4, -9, any_real(-30, 30), 20},
                                                  1, 360);
    geometry.cylinder_radius = std::array{0, 500, 300, -900}[any_integer(0, 3)];
    const Grid detector = centred_grid({100, 50, 1}, {2, 3, 1});
    const Vec3 pixel{any_real(0, 99), any_real(0, 49), 1};
    const Ray ray = ct::rays_of(geometry, 0, detector).through(pixel.x, pixel.y);
    RC_ASSERT(norm(ct::DetectorMap(geometry, 0, detector).pixel(ray.origin - 200 * ray.direction) - pixel) < 1e-8);
  });
}

TEST(Orbits, FdkNamesWhatItCannotTake) {
  using testing::AllOf, testing::HasSubstr;
  const auto points_to_cg = [](const char* cause) { return AllOf(HasSubstr(cause), HasSubstr("'twinvox cg'")); };
  EXPECT_THAT(helical_scan(scanner, 4, 62).refusal(), points_to_cg("pitch of 2.08 leaves voxels unmeasured"));
  OrbitScan steep = helical_scan(scanner, 4, 55);
  EXPECT_THAT(steep.refusal(), points_to_cg("voxels further than"));
  steep.volume = centred_grid({5, 20, 5}, {4, 4, 4});
  EXPECT_EQ(steep.refusal(), "");
  EXPECT_THAT(helical_scan(scanner, 0.5, 40).refusal(), points_to_cg("turns by only"));
  OrbitScan scan = helical_scan(scanner, 5, 24);
  EXPECT_EQ(scan.warnings(), "");
  scan.volume.origin.y += 30;
  EXPECT_THAT(scan.warnings(), HasSubstr("whole slices only from"));
  scan.volume.origin.y += 300;
  EXPECT_THAT(scan.refusal(), HasSubstr("no view sees"));

  const auto with_heights = [](const std::function<double(double)>& changed) {
    OrbitScan uneven = helical_scan(scanner, 5, 24);
    uneven.geometry.change_parameters(
        [&](ct::RtkView& view) { view.source_y = view.offset_y = changed(view.source_y); });
    return uneven.refusal();
  };
  EXPECT_THAT(with_heights([](double y) { return y + y * y / 200; }), points_to_cg("even pitch"));
  EXPECT_THAT(with_heights([](double y) { return y < 0 ? -12 : 12; }), points_to_cg("helix"));
  scan = helical_scan(scanner, 5, 24);
  scan.geometry.views.erase(scan.geometry.views.begin() + 100, scan.geometry.views.begin() + 110);
  EXPECT_THAT(scan.refusal(), points_to_cg("gap of 66.0 degrees"));
  EXPECT_THAT(helical_scan({.out_of_plane = 30, .sid = 400, .sdd = 600}, 5, 24).refusal(), points_to_cg("tilted"));

  const ct::RtkView tilted{.out_of_plane = 30, .sid = 400, .sdd = 600};
  EXPECT_THAT(tilted_scan(tilted).warnings(), HasSubstr("misses the frequencies within 30 degrees"));
  EXPECT_THAT(tilted_scan(tilted, 240).refusal(), points_to_cg("needs a whole turn"));
  scan = tilted_scan(tilted);
  scan.geometry.change_parameters(
      [](ct::RtkView& view) { view.out_of_plane += 3 * std::sin(radians(2 * view.gantry)); });
  EXPECT_THAT(scan.refusal(), points_to_cg("tilt changes"));

  for (OrbitScan other : {helical_scan(scanner, 5, 24), tilted_scan(tilted)}) {
    other.options.redundancy = {.short_gap = 30};
    EXPECT_THAT(other.refusal(), HasSubstr("--short"));
    other.options.redundancy = {.displaced = ct::DisplacedWeights::basic};
    EXPECT_THAT(other.refusal(), HasSubstr("--displaced-weights"));
    other.options.redundancy = {};
    other.detector.origin.x += 50;
    EXPECT_THAT(other.refusal(), points_to_cg("--nodisplaced"));
    other.options.redundancy = {.displaced = ct::DisplacedWeights::none};
    EXPECT_EQ(other.refusal(), "");
  }
}

}  // namespace
}  // namespace twinvox::test
