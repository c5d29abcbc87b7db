#include "ct/probes.h"

#include "backend/flat_field.h"
#include "ct/fdk/reconstruct.h"
#include "ct/iterative/solvers.h"
#include "ct/phantom/phantom.h"
#include "ct/preprocess/scan.h"
#include "operation/operation.h"

namespace twinvox::ct {
namespace {

Probe fdk_probe(const char* name, const RtkView& view, const Grid& detector, const Grid& volume,
                const RampOptions& ramp = {}, double turns = 1, double feed = 0, FdkMethod method = FdkMethod::direct) {
  return {name, 1e-4, [=](Backend& backend) {
            Findings ignored;
            Geometry geometry = circular_geometry(view, detector.size[2], 360 * turns);
            if (feed != 0) make_helix(geometry, feed * turns / static_cast<double>(detector.size[2]));
            const FdkProblem problem(geometry, detector, volume, {.ramp = ramp, .method = method}, ignored);
            const std::vector<float> pixels = pattern(detector.samples());
            return reconstruct(problem, ArraySource(detector, pixels), backend);
          }};
}

std::vector<float> volume_from_counts(Backend& backend) {
  const Grid detector = centred_grid({150, 90, 24}, {0.01, 0.01, 1});
  const int64_t pixels = detector.size[0] * detector.size[1];
  std::vector<float> counts = pattern(detector.samples());
  for (float& count : counts) count = count < 0.01 ? 2000 : 100 + 400 * count;
  FlatField flat{pattern(pixels), {std::vector<float>(pixels, 1000)}, std::vector<Exposure>(detector.size[2])};
  flat.beams[0][pixels / 2 + 70] = NAN;
  const ArraySource stored(detector, counts);
  Findings ignored;
  Scan scan(stored,
            {.orbit = SimpleOrbit{{.sid = 100, .sdd = 150}},
             .values = StoredValues::transmissions,
             .beam = {.energy_kev = 20},
             .flat_field = &flat,
             .steps = {.zingers = 0.8, .delta_beta = 100, .water_polynomial = {0, 1, 0.1}},
             .faults = {.ring_width = 2}},
            Scan::Rows::across_axis, ignored);
  const MemoryStore store;
  const FdkProblem problem(scan.geometry(), detector, centred_grid({70, 60, 5}, {0.01, 0.01, 0.01}), {}, ignored);
  return reconstruct(problem, scan.views(store), backend, {}, {}, scan.raw_views(store));
}

/// Three iterations of the method that `method` sets.
Probe solver_probe(const char* name, const RtkView& view, const Grid& stack, const Grid& volume,
                   const SolverProblem& method) {
  return {name, 1e-4, [=](Backend& backend) {
            const Projector projector(backend, {}, circular_geometry(view, stack.size[2], 360), stack, volume);
            const std::vector<float> measured = pattern(stack.samples()), ones(stack.samples(), 1.0F);
            SolverProblem problem = method;
            problem.scan = projector.part({0, stack.size[2]});
            problem.measured = measured;
            problem.column_weights = problem.pixel_weights = ones;
            std::vector<float> state(problem.state_size());
            problem.state = state;
            const std::unique_ptr<Backend> host = host_backend();
            std::unique_ptr<Solver> solver = device_solver(problem, projector, backend, INT64_MAX);
            if (!solver) solver = host_solver(problem, projector, *host);
            for (SolverProgress progress; progress.iterations < 3;) {
              solver->iterate(progress);
              solver->denoise();
            }
            solver->save(problem.voxels());
            state.resize(problem.voxels());
            return state;
          }};
}

}  // namespace

Probe known_answer() {
  return fdk_probe("", {.sid = 500, .sdd = 750}, centred_grid({40, 60, 2}, {1.5, 1.5, 1}),
                   centred_grid({16, 40, 16}, {1, 1, 1}));
}

std::vector<Probe> probes() {
  const RtkView upright{.sid = 500, .sdd = 750};
  RtkView displaced = upright, rolled = upright, tilted = upright;
  displaced.offset_x = 40;
  rolled.in_plane = 1;
  tilted.out_of_plane = 3;
  const Grid detector = centred_grid({150, 141, 24}, {1.5, 1.5, 1}), volume = centred_grid({70, 97, 67}, {1, 1, 1});
  const Grid coarse = centred_grid({41, 30, 43}, {3, 3, 3}), stack = centred_grid({61, 47, 9}, {6, 6, 30});
  const Grid narrow = centred_grid({150, 21, 8 * int64_t{24}}, {1.5, 1.5, 1});
  const std::vector<Ellipsoid> head = shepp_logan({128, 128, 128});
  const auto projector_on = [=](Backend& backend) {
    return Projector(backend, {}, circular_geometry(tilted, stack.size[2], 360), stack, coarse);
  };
  return {
      fdk_probe("fdk: upright detector", upright, detector, volume),
      fdk_probe("fdk: displaced, windowed and padded", displaced, detector, volume, {0.2, 0.8, 0.8}),
      {"fdk: corrections of counts", 1e-4, volume_from_counts},
      fdk_probe("fdk: rolled detector", rolled, detector, volume),
      fdk_probe("fdk: tilted orbit", tilted, detector, volume),
      fdk_probe("fdk: coarse voxels", upright, detector, coarse),
      fdk_probe("fdk: very coarse voxels", upright, centred_grid({900, 300, 6}, {0.2, 0.2, 1}), coarse),
      fdk_probe("fdk: long rows", displaced, centred_grid({9000, 3, 6}, {0.02, 1, 1}),
                centred_grid({300, 1, 300}, {0.5, 1, 0.5})),
      fdk_probe("fdk: laminography", {.out_of_plane = 35, .sid = 500, .sdd = 750}, detector, volume),
      fdk_probe("fdk: helix", upright, narrow, volume, {}, 8, 20),
      fdk_probe("fdk: helix, oblique volume", upright, narrow, rotated(volume, axis_rotation(0, 20)), {}, 8, 20),
      fdk_probe("fdk: Fourier method", {.in_plane = 1, .sid = 500}, detector, volume, {}, 0.5, 0, FdkMethod::fourier),
      {"weight", 1e-6,
       [=](Backend& backend) {
         std::vector<float> pixels = pattern(stack.samples());
         backend.ct().weight_columns(stack.size, pattern(stack.size[0] * stack.size[2]), pixels);
         return pixels;
       }},
      {"phantom projections", 1e-6,
       [=](Backend& backend) {
         std::vector<float> pixels(stack.samples());
         project(backend, head, circular_geometry(tilted, stack.size[2], 360), stack, {0, stack.size[2]}, pixels);
         return pixels;
       }},
      {"project", 1e-5,
       [=](Backend& backend) {
         std::vector<float> pixels(stack.samples());
         projector_on(backend).project({0, stack.size[2]}, pattern(coarse.samples()), pixels);
         return pixels;
       }},
      {"project: transpose", 1e-5,
       [=](Backend& backend) {
         std::vector<float> voxels(coarse.samples());
         projector_on(backend).backproject({0, stack.size[2]}, pattern(stack.samples()), voxels);
         return voxels;
       }},
      {"project: dense rays and their transpose", 1e-5,
       [=](Backend& backend) {
         const Grid dense = centred_grid({41, 130, 5}, {6, 1.5, 1});
         const Projector projector(backend, {}, circular_geometry(upright, dense.size[2], 360), dense, coarse);
         std::vector<float> pixels(dense.samples()), voxels = pattern(coarse.samples());
         projector.project({0, dense.size[2]}, voxels, pixels);
         projector.backproject({0, dense.size[2]}, pixels, voxels);
         return voxels;
       }},
      {"project: footprints and their transpose", 1e-5,
       [=](Backend& backend) {
         const Projector projector(backend, {}, circular_geometry(rolled, stack.size[2], 360), stack, coarse,
                                   {RaySum::footprint, Backprojection::footprint});
         std::vector<float> pixels(stack.samples()), voxels = pattern(coarse.samples());
         projector.project({0, stack.size[2]}, voxels, pixels);
         projector.backproject({0, stack.size[2]}, pixels, voxels);
         return voxels;
       }},
      solver_probe("cg", displaced, stack, coarse, {.penalties = {.variation = 10, .smoothing = 0.01}}),
      solver_probe("sart: momentum and denoising", displaced, stack, coarse,
                   {.sart = SartOptions{.subset_views = 3, .momentum_subsets = 4, .variation = 1e-3}}),
      solver_probe("mbir", displaced, stack, coarse,
                   {.mbir = MbirOptions{.noise = 0.1, .subsets = {{0, stack.size[2]}}}}),
      {"phantom volume", 1e-6,
       [=](Backend& backend) {
         std::vector<float> voxels(stack.samples());
         backend.ct().draw_ellipsoids(head, stack, {0, stack.size[2]}, voxels);
         return voxels;
       }},
  };
}

}  // namespace twinvox::ct
