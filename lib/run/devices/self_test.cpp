#include "run/devices/self_test.h"

#include "cpu/backend.h"
#include "ct/iterative/solvers.h"
#include "ct/phantom/phantom.h"
#include "run/devices/dwi_probes.h"
#include "run/devices/field_probes.h"
#include "run/devices/probe.h"
#include "run/devices/registration_probes.h"

namespace twinvox {
namespace {

std::vector<Probe> ct_probes() {
  const ct::RtkView upright{.sid = 500, .sdd = 750};
  ct::RtkView displaced = upright, rolled = upright, tilted = upright;
  displaced.offset_x = 40;
  rolled.in_plane = 1;
  tilted.out_of_plane = 3;
  const Grid detector = centred_grid({150, 141, 24}, {1.5, 1.5, 1}), volume = centred_grid({70, 97, 67}, {1, 1, 1});
  const Grid coarse = centred_grid({41, 30, 43}, {3, 3, 3}), stack = centred_grid({61, 47, 9}, {6, 6, 30});
  const std::vector<Ellipsoid> head = ct::shepp_logan({128, 128, 128});
  const auto projector_on = [=](Backend& backend) {
    return ct::Projector(backend, {}, ct::circular_geometry(tilted, stack.size[2], 360), stack, coarse);
  };
  return {
      fdk_probe("fdk: upright detector", upright, detector, volume),
      fdk_probe("fdk: displaced, windowed and padded", displaced, detector, volume, {0.2, 0.8, 0.8}),
      fdk_probe("fdk: rolled detector", rolled, detector, volume),
      fdk_probe("fdk: tilted orbit", tilted, detector, volume),
      fdk_probe("fdk: coarse voxels", upright, detector, coarse),
      fdk_probe("fdk: very coarse voxels", upright, centred_grid({900, 300, 6}, {0.2, 0.2, 1}), coarse),
      fdk_probe("fdk: long rows", displaced, centred_grid({9000, 3, 6}, {0.02, 1, 1}),
                centred_grid({300, 1, 300}, {0.5, 1, 0.5})),
      {"weight", 1e-6,
       [=](Backend& backend) {
         std::vector<float> pixels = pattern(stack.samples());
         backend.ct().weight_columns(stack.size, pattern(stack.size[0] * stack.size[2]), pixels);
         return pixels;
       }},
      {"phantom projections", 1e-6,
       [=](Backend& backend) {
         std::vector<float> pixels(stack.samples());
         ct::project(backend, head, ct::circular_geometry(tilted, stack.size[2], 360), stack, {0, stack.size[2]},
                     pixels);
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
      {"cg", 1e-4,
       [=](Backend& backend) {
         const ct::Projector projector(backend, {}, ct::circular_geometry(displaced, stack.size[2], 360), stack,
                                       coarse);
         const std::vector<float> measured = pattern(stack.samples()), weights(stack.size[0] * stack.size[2], 1.0F);
         SolverProblem problem{
             projector.part({0, stack.size[2]}), measured, weights, {}, {.variation = 10, .smoothing = 0.01}};
         std::vector<float> state(problem.state_size());
         problem.state = state;
         const std::unique_ptr<Backend> host = cpu::make_backend();
         std::unique_ptr<ct::Solver> solver = ct::device_solver(problem, backend, INT64_MAX);
         if (!solver) solver = ct::host_solver(problem, projector, *host);
         for (int iteration = 0; iteration < 3; ++iteration) solver->iterate();
         solver->save(problem.voxels());
         state.resize(problem.voxels());
         return state;
       }},
      {"phantom volume", 1e-6,
       [=](Backend& backend) {
         std::vector<float> voxels(stack.samples());
         backend.ct().draw_ellipsoids(head, stack, {0, stack.size[2]}, voxels);
         return voxels;
       }},
  };
}

}  // namespace

std::vector<ProbeResult> self_test(Backend& backend) {
  std::vector<ProbeResult> results;
  for (const Probe& probe : ct_probes()) results.push_back(run(probe, backend));
  for (const Probe& probe : registration_probes()) results.push_back(run(probe, backend));
  for (const Probe& probe : dwi_probes()) results.push_back(run(probe, backend));
  for (const Probe& probe : field_probes()) results.push_back(run(probe, backend));
  return results;
}

}  // namespace twinvox
