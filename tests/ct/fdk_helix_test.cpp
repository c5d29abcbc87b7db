// Filtered backprojection of a helix.

#include <mutex>
#include <random>

#include "backend/loops.h"
#include "core/parallel.h"
#include "core/text.h"
#include "tests/ct/orbit_scan.h"
#include "tests/reference/helix.h"
#include "tests/support/property.h"

namespace twinvox::test {
namespace {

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

class FdkHelix : public OnBackend {};
TWINVOX_ON_BOTH_BACKENDS(FdkHelix);

TEST_P(FdkHelix, AHelixMatchesTheReferenceOnNoise) {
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

TEST_P(FdkHelix, AnyHelixGivesTheObject) {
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

TEST_P(FdkHelix, AHelixKeepsItsDensitiesUnderWindowsAndPadding) {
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

TEST_P(FdkHelix, AHelixDependsOnNeitherOrderNorPlanNorHeight) {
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

TEST_P(FdkHelix, AHelixTakesTheGpusPathWithinItsMemory) {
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

TEST_P(FdkHelix, AHelixMayWobbleAndStepUnevenly) {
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

TEST_P(FdkHelix, ASlabOfAHelixReadsOnlyTheViewsThatSeeIt) {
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

TEST_P(FdkHelix, PlansForAHelixFitAnyLimit) {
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

TEST_P(FdkHelix, TheSeenRegionOfAHelixIsWhereItIsRight) {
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

TEST(Orbits, FdkNamesTheHelicesThatItCannotTake) {
  using testing::HasSubstr;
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
  expect_no_redundancy_weights(helical_scan(scanner, 5, 24));
}

}  // namespace
}  // namespace twinvox::test
