// The operations that the library does not offer yet, from arrays to arrays.

#include <gmock/gmock.h>

#include "ct/fdk/fdk.h"
#include "ct/iterative/iterative.h"
#include "ct/phantom/phantom.h"
#include "ct/projector/project.h"
#include "dwi/phantom/head_phantom.h"
#include "dwi/pipeline/pipeline.h"
#include "registration/linear/register.h"
#include "tests/support/backends.h"
#include "tests/support/data.h"
#include "tests/support/simulated_scan.h"

namespace twinvox::test {
namespace {

class InMemory : public OnBackend {
 protected:
  /// Starts anew at `restart`, as after a fallback, so that the rest must come from the store.
  void complete(Operation& operation, int64_t restart = 0) {
    Monitor monitor;
    MemoryStore store;
    const Context context{backend(), {}, monitor, store};
    operation.prepare(context);
    if (restart > 0) operation.compute({0, restart}, context);
    operation.compute({restart, operation.outline().units}, context);
    operation.finish(context);
  }

  std::vector<float> body_on(const Grid& grid) {
    std::vector<float> voxels(grid.samples());
    ArraySink sink(voxels);
    ct::DrawPhantom draw({beaded_body(), grid}, std::nullopt, sink, findings);
    complete(draw);
    return voxels;
  }

  Findings findings;
};
TWINVOX_ON_BOTH_BACKENDS(InMemory);

TEST_P(InMemory, ConjugateGradientsUndoAProjection) {
  const Grid grid = centred_grid({20, 20, 20}, {6, 6, 6}), stack = centred_grid({40, 40, 36}, {5, 5, 1});
  const ct::Geometry geometry = ct::circular_geometry({.sid = 400, .sdd = 600}, 36, 360);
  const std::vector<float> body = body_on(grid);
  std::vector<float> pixels(stack.samples());
  const ArraySource volume(grid, body), measured(stack, pixels);
  ArraySink projections(pixels);
  const ct::ProjectorInputs rays({}, nullptr, nullptr);
  ct::Project project(volume, geometry, "", rays, {stack}, projections, findings);
  complete(project, 7);

  const auto solved = [&](int64_t restart) {
    std::vector<float> voxels(grid.samples());
    ArraySink sink(voxels);
    ct::Scan scan(measured, {.geometry = geometry}, ct::Scan::Rows::across_axis, findings);
    ct::IterativeSettings settings{{grid}};
    settings.solves_overhang = false, settings.iterations = 20;
    ct::Iterative cg(scan, settings, rays, {}, sink, {}, findings);
    complete(cg, restart);
    return voxels;
  };
  const std::vector<float> voxels = solved(0);
  EXPECT_LT(relative_l2(voxels, body), 0.05);
  EXPECT_EQ(solved(8), voxels);
}

TEST_P(InMemory, ACalibrationThatIsLostEndsTheRun) {
  const ct::Geometry geometry = ct::circular_geometry({.sid = 400, .sdd = 600}, 36, 360);
  const Image projections = integrals_of(beaded_body(), geometry, centred_grid({40, 40, 1}, {5, 5, 1}));
  const ArraySource measured(projections.grid, projections.samples);
  ct::Scan scan(measured, {.geometry = geometry}, ct::Scan::Rows::across_axis, findings);
  std::vector<float> voxels(512);
  ArraySink sink(voxels);
  ct::Fdk fdk(scan, {{.volume = centred_grid({8, 8, 8}, {9, 9, 9}), .calibrate = true}}, sink, findings);
  Monitor monitor;
  MemoryStore empty;
  const auto compute = [&] { fdk.compute({0, 8}, {backend(), {}, monitor, empty}); };
  EXPECT_THAT(compute, testing::ThrowsMessage<std::runtime_error>(testing::HasSubstr("'calibration'")));
}

TEST_P(InMemory, RegistrationFindsAShift) {
  using namespace registration;
  const Grid grid = centred_grid({32, 32, 32}, {4, 4, 4});
  Grid shifted = grid;
  shifted.origin = grid.origin + Vec3{6, -4, 2};
  const std::vector<float> body = body_on(grid);
  std::vector<float> aligned(body.size());
  const ArraySource fixed(grid, body), moving(shifted, body);
  ArraySink sink(aligned);
  Register operation({"fixed", fixed, nullptr, {}}, {"moving", moving, nullptr, {}}, {{.search_degrees = 0}},
                     ResampledSeries{moving, sink}, {}, findings);
  complete(operation);
  EXPECT_LT(norm(operation.fits().at(0).transform({}) - Vec3{6, -4, 2}), 0.1);
  EXPECT_LT(relative_l2(aligned, body), 0.02);
}

TEST_P(InMemory, ThePipelineFindsTheFieldOfAReversedPair) {
  const HeadPhantom phantom({.grid = {{24, 28, 20}, {7, 7, 8}},
                             .shells = {1000},
                             .directions = 6,
                             .both_polarities = true,
                             .motion = 0,
                             .field_hz = 40});
  const std::vector<float> samples = phantom.series();
  const Grid grid{{24, 28, 20}, {7, 7, 8}};
  const int64_t each = std::ssize(phantom.scans()) / 2;
  std::vector<AcquiredSeries> series;
  for (const int64_t first : {int64_t{0}, each}) {
    const auto own = std::span(samples).subspan(first * grid.samples(), each * grid.samples());
    series.push_back({.image = std::make_shared<ArraySeries>("series", grid, own),
                      .scans = {&phantom.scans()[first], &phantom.scans()[first] + each}});
  }
  const DwiSession session(series, 0, false, {});
  EddySettings eddy = inferred_eddy_settings(session);
  eddy.fwhm_mm = {0};
  Agreement agreement;
  DwiPipeline pipeline(
      {session}, {.levels = {{.knot_mm = 28}, {.knot_mm = 14}}}, eddy,
      [&](const DwiResults&, const CorrectedSummary& summary, FinalSeries&) { agreement = summary.agreement.value(); },
      findings);
  complete(pipeline, 3);
  EXPECT_LT(1 - agreement.after, (1 - agreement.before) / 3);
}

}  // namespace
}  // namespace twinvox::test
