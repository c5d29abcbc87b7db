#include "dwi/eddy/problem.h"

#include <fmt/core.h>

#include <algorithm>

namespace twinvox {
namespace {

/// Infinite unless the two can be a pair.
double mismatch(const Encoding& a, const Encoding& b, double shell_width) {
  if (a.axis != b.axis || a.readout * b.readout > 0 || a.is_weighted() != b.is_weighted()) return HUGE_VAL;
  if (!a.is_weighted()) return 0;
  const double angle = degrees(gradient_angle(a.gradient, b.gradient));
  if (angle > most_degrees_in_pair || std::abs(a.b - b.b) > shell_width) return HUGE_VAL;
  constexpr double b_per_degree = 20;  // So the usual width of a shell counts as much as the widest angle.
  return std::round(angle + std::abs(a.b - b.b) / b_per_degree);  // Jitter must not reorder repeats of one gradient.
}

}  // namespace

std::vector<EpiWarp> warps_of(std::span<const VolumeParameters> parameters, std::span<const Encoding> scans,
                              const CentredGrid& grid) {
  std::vector<EpiWarp> warps(scans.size());
  for (size_t n = 0; n < scans.size(); ++n) {
    warps[n] = {.translation = narrowed(parameters[n].pose.offset),
                .axis = scans[n].axis,
                .along = narrowed(Mat3{}.rows[scans[n].axis]),
                .mm_per_hz = static_cast<float>(scans[n].readout * grid.step(scans[n].axis))};
    std::ranges::transform(parameters[n].pose.matrix.rows, warps[n].rotation, narrowed);
    std::ranges::copy(parameters[n].eddy_hz, warps[n].eddy_hz);
  }
  return warps;
}

EddyProblem::EddyProblem(std::vector<Encoding> all_scans, SliceGroups excitations, EddySettings chosen, bool has_field)
    : scans(std::move(all_scans)),
      slice_groups(std::move(excitations)),
      settings(std::move(chosen)),
      shells(find_shells(scans, settings.shell_width)),
      merged_shells(merge_small_shells(shells)),
      merged_shell_of(shell_numbers(merged_shells)) {
  if (!has_field && is_registered(settings.reference)) anchor = settings.reference;
  // A field is measured on b=0 volumes, wherever in the series the scanner puts them.
  if (has_field && !shells.front().is_weighted() && is_registered(shells.front().volumes.front()))
    anchor = shells.front().volumes.front();
  while (anchor + 1 < volumes() && !is_registered(anchor)) ++anchor;

  for (int64_t n = 0; n < volumes(); ++n) {
    auto run = std::ranges::find_if(
        runs, [&](const AcquisitionRun& known) { return is_encoded_alike(scans[known.volumes.front()], scans[n]); });
    if (run == runs.end()) run = runs.insert(run, {fmt::format("the run that starts at volume {}", n), {}});
    run->volumes.push_back(n);
  }
}

bool EddyProblem::mixes_axes(const Shell& shell) const {
  return std::ranges::any_of(shell.volumes, [&](int64_t n) { return scans[n].axis != scans[shell.volumes[0]].axis; });
}

bool EddyProblem::shows_field(const Shell& shell) const {
  return !std::ranges::all_of(shell.volumes,
                              [&](int64_t n) { return is_encoded_alike(scans[n], scans[shell.volumes[0]]); });
}

std::vector<RigidParameters> offsets_from_mean(std::span<const Pose> poses, std::span<VolumeParameters> parameters) {
  constexpr int refinements = 8;
  const size_t count = poses.size() / parameters.size();
  std::vector<RigidParameters> excitation_offsets(poses.size());
  for (size_t n = 0; n < parameters.size(); ++n) {
    Pose& mean = parameters[n].pose = poses[n * count];
    RigidParameters centre{};
    for (int round = 0; round < refinements; ++round) {
      mean = pose_from_step(centre) * mean;
      centre = {};
      for (size_t at = n * count; at < (n + 1) * count; ++at) {
        excitation_offsets[at] = to_step(poses[at] * rigid_inverse(mean));
        for (int k = 0; k < 6; ++k) centre[k] += excitation_offsets[at][k] / count;
      }
    }
  }
  return excitation_offsets;
}

std::vector<VolumeParameters> slice_parameters(std::span<const VolumeParameters> parameters,
                                               std::span<const RigidParameters> excitation_offsets,
                                               const SliceGroups& excitations) {
  size_t slices = 0;
  for (const std::vector<int64_t>& group : excitations) slices += group.size();
  std::vector<VolumeParameters> all(parameters.size() * slices);
  for (size_t at = 0; at < excitation_offsets.size(); ++at) {
    const size_t n = at / excitations.size();
    const VolumeParameters moved{excitation_pose(parameters[n], excitation_offsets[at]), parameters[n].eddy_hz};
    for (const int64_t slice : excitations[at % excitations.size()]) all[n * slices + slice] = moved;
  }
  return all;
}

VolumePairing pair_volumes(const EddyProblem& problem) {
  VolumePairing pairing;
  std::vector<bool> is_taken(problem.volumes());
  for (int64_t n = 0; n < problem.volumes(); ++n) {
    if (is_taken[n]) continue;
    int64_t best = n;
    double least = HUGE_VAL;
    for (int64_t m = n + 1; m < problem.volumes(); ++m) {
      const double cost =
          is_taken[m] ? HUGE_VAL : mismatch(problem.scans[n], problem.scans[m], problem.settings.shell_width);
      if (cost >= least) continue;
      least = cost;
      best = m;
    }
    if (best == n) return {{}, n};
    is_taken[best] = true;
    pairing.pairs.push_back({n, best});
  }
  return pairing;
}

Vec3 gradient_of_pair(const EddyProblem& problem, std::span<const VolumeParameters> parameters,
                      const VolumePair& pair) {
  const Vec3 first = gradient_in_head(parameters[pair[0]], problem.scans[pair[0]]);
  if (!problem.scans[pair[0]].is_weighted()) return first;
  const Vec3 second = gradient_in_head(parameters[pair[1]], problem.scans[pair[1]]);
  return normalised(first + std::copysign(1, dot(first, second)) * second);
}

}  // namespace twinvox
