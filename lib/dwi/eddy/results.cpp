#include "dwi/eddy/results.h"

#include <algorithm>

#include "core/page_buffer.h"
#include "core/parallel.h"
#include "dwi/acquisition/images.h"
#include "dwi/topup/restoration.h"

namespace twinvox {
namespace {

/// Calls `use` with runs of volumes and a buffer for them, long enough to keep many threads compressing.
/// Their length does not depend on the threads, or the bytes of compressed files would.
void in_runs(const SeriesView& series, const std::function<void(Range, std::span<float>)>& use) {
  const int64_t voxels = series.grid.voxels();
  constexpr int64_t run_samples = int64_t{1} << 24, fewest_runs = 16;  // The buffer stays small beside the series.
  const int64_t most = std::min(divide_up(run_samples, voxels), divide_up(series.volumes, fewest_runs));
  const PageBuffer buffer(most * voxels);
  for (const Range run : split({0, series.volumes}, most)) use(run, std::span(buffer.data(), run.size() * voxels));
}

/// The working series of the engine, with zeros where `blank` is not zero.
void read_blanked(Estimation& estimation, std::span<const std::uint8_t> blank,
                  const std::function<void(Range, std::span<float>)>& use) {
  in_runs(estimation.level().view(), [&](Range run, std::span<float> samples) {
    estimation.engine().read(run, samples);
    parallel_for(run.size(), [&](int64_t k) {
      float* volume = &samples[k * blank.size()];
      for (size_t at = 0; at < blank.size(); ++at) volume[at] = blank[at] == 0 ? volume[at] : 0;
    });
    use(run, samples);
  });
}

/// The mean and the standard deviation over some volumes, at each voxel of the mask (Welford 1962).
struct Spread {
  std::vector<float> mean, squares;
  int count = 0;

  /// Of a part of the mask. The volume is the one after `earlier` others.
  void add(const float* volume, int earlier, std::span<const int64_t> mask, Range part) {
    for (int64_t at = part.begin; at < part.end; ++at) {
      const float from_mean = volume[mask[at]] - mean[at];
      mean[at] += from_mean / (earlier + 1);
      squares[at] += from_mean * (volume[mask[at]] - mean[at]);
    }
  }
  float deviation(size_t at) const { return std::sqrt(std::max(squares[at], 0.0F) / std::max(count - 1, 1)); }
};

/// How many voxels the susceptibility field displaces a volume whose eddy field has been undone.
std::vector<float> remaining_displacement(const CentredGrid& grid, Susceptibility field, const EpiWarp& warp) {
  constexpr float least_stretch = 0.1F;  // Keeps it finite where the eddy field folds.
  std::vector<float> displacement(grid.voxels());
  each_voxel(grid, [&](Int3 voxel, int64_t offset) {
    const float stretch = std::max(recorded_at(warp, grid, voxel, {}).jacobian, least_stretch);
    displacement[offset] = warp.mm_per_hz * field.at(warp, grid, voxel).value / (stretch * grid.step(warp.axis));
  });
  return displacement;
}

/// In a head that has turned, the field displaced signal obliquely. This moves it sideways, back onto the line that it
/// came from.
void straighten(std::span<float> volume, const CentredGrid& grid, Susceptibility field, const EpiWarp& warp) {
  if (field.hz == nullptr) return;
  const EpiWarp unrotated{
      .axis = warp.axis, .along = warp.along, .mm_per_hz = warp.mm_per_hz, .pitch = warp.pitch, .roll = warp.roll};
  std::vector<float> shifts(grid.voxels());
  const Int3 face = grid.size.with(warp.axis, 1);
  for (int64_t line = 0; line < face.product(); ++line)
    invert_line(unrotated, grid, field, voxel_at(line, face), shifts.data());

  const std::vector<float> coefficients = spline_coefficients(volume, grid.size);
  constexpr float most_stretch = 2;  // More comes from a fold, whose shifts mean nothing.
  const SplineBasis basis = cubic_interpolator().basis;
  const Float3 aside = grid.step(warp.axis) * (warp.along - warp.rotated_back(warp.along));
  each_voxel(grid, [&](Int3 voxel, int64_t offset) {
    const Float3 index = grid.index(grid.position(voxel) + shifts[offset] * aside);
    const float jacobian =
        clamped(1 + dot(gradient_at(shifts.data(), grid, voxel), aside), 1 / most_stretch, most_stretch);
    volume[offset] = jacobian * sample_spline(coefficients.data(), grid.size, basis, grid.confined(index));
  });
}

/// From two volumes in which only the susceptibility field's distortion is left, and which it changes.
std::vector<float> restored_pair(std::span<float> volumes, const CentredGrid& grid, Susceptibility field,
                                 std::array<const EpiWarp*, 2> warps, double lambda) {
  std::array<std::vector<float>, 2> displacements;
  std::array<DistortedVolumes, 2> recorded;
  parallel_for(2, [&](int64_t side) {
    const std::span<float> volume = volumes.subspan(side * grid.voxels(), grid.voxels());
    straighten(volume, grid, field, *warps[side]);
    displacements[side] = remaining_displacement(grid, field, *warps[side]);
    recorded[side] = {volume, displacements[side]};
  });
  return restored(grid, warps[0]->axis, recorded, lambda);
}

Correction whole_correction(const Estimation& estimation, const Estimate& estimate) {
  Correction correction = estimation.correction_for(estimate);
  correction.reach = UINT8_MAX;
  return correction;
}

const ReplacedSlices& replacements_if(bool wanted, const Estimate& estimate) {
  static const ReplacedSlices none;
  return wanted ? estimate.replaced_slices : none;
}

}  // namespace

void corrected_series(Estimation& estimation, const Estimate& estimate, bool replace_outliers, const VolumeSink& sink) {
  std::vector<std::uint8_t> missed = estimation.correct_fully(whole_correction(estimation, estimate), estimate,
                                                              replacements_if(replace_outliers, estimate));
  if (!estimation.problem().settings.mask_output) std::ranges::fill(missed, 0);
  read_blanked(estimation, missed, [&](Range, std::span<float> samples) { sink(samples); });
}

void resampled_series(Estimation& estimation, const Estimate& estimate, bool replace_outliers, const VolumeSink& sink) {
  const CentredGrid& grid = estimation.level().grid();
  const EddySettings& settings = estimation.problem().settings;
  if (!settings.restoration_lambda) return corrected_series(estimation, estimate, replace_outliers, sink);
  Correction correction = whole_correction(estimation, estimate);
  const ReplacedSlices& replaced_slices = replacements_if(replace_outliers, estimate);
  const std::vector<std::uint8_t> missed = estimation.engine().correct(correction, replaced_slices);
  const Susceptibility field = susceptibility_of(estimation.level(), correction);
  correction.undoes_susceptibility = false;
  estimation.engine().correct(correction, replaced_slices);

  const std::vector<VolumePair> pairs = pair_volumes(estimation.problem()).pairs;
  in_runs({grid, std::ssize(pairs)}, [&](Range run, std::span<float> samples) {
    const int64_t voxels = grid.voxels();
    const PageBuffer distorted(2 * run.size() * voxels);
    for (int64_t k = 0; k < 2 * run.size(); ++k) {
      const int64_t n = pairs[run.begin + k / 2][k % 2];
      estimation.engine().read({n, n + 1}, std::span(distorted.data() + k * voxels, voxels));
    }
    {
      const HostStage stage(estimation.monitor(), "restore");
      parallel_for(run.size(), [&](int64_t k) {
        const VolumePair& pair = pairs[run.begin + k];
        const std::vector<float> volume = restored_pair(std::span(distorted.data() + 2 * k * voxels, 2 * voxels), grid,
                                                        field, {&correction.warps[pair[0]], &correction.warps[pair[1]]},
                                                        settings.restoration_lambda.value());
        for (int64_t at = 0; at < voxels; ++at)
          samples[k * voxels + at] = missed[at] != 0 && settings.mask_output ? 0 : volume[at];
      });
    }
    sink(samples);
  });
}

void outlier_free_volume(const Level& level, const ReplacedSlices* replaced_slices, int64_t n,
                         std::span<float> volume) {
  std::ranges::copy(level.view().volume(n), volume.begin());
  if (replaced_slices == nullptr) return;
  for (const auto& [id, replacement] : replaced_slices_of(*replaced_slices, n))
    std::ranges::copy(replacement, &volume[id.slice * std::ssize(replacement)]);
}

void outlier_free_series(const Level& level, const ReplacedSlices& replaced_slices, const VolumeSink& sink) {
  const int64_t voxels = level.grid().voxels();
  in_runs(level.view(), [&](Range run, std::span<float> samples) {
    parallel_for(run.size(), [&](int64_t k) {
      outlier_free_volume(level, &replaced_slices, run.begin + k, samples.subspan(k * voxels, voxels));
    });
    sink(samples);
  });
}

std::vector<float> residuals_and_contrast(Estimation& estimation, Estimate estimate, const VolumeSink& residuals) {
  const EddyProblem& problem = estimation.problem();
  const Level& level = estimation.level();
  if (!problem.settings.outliers.replace) estimate.replaced_slices.clear();
  const std::vector<int> shell_of = shell_numbers(problem.shells);
  const auto spreads_of_mix = [&](std::span<const float> weights, const VolumeSink& sink) {
    const std::vector<float> zeros(level.mask_voxels().size());
    std::vector<Spread> spreads(problem.shells.size(), {zeros, zeros});
    const std::vector<Range> parts = split({0, std::ssize(zeros)}, 8192);
    estimation.engine().mix(weights);
    read_blanked(estimation, level.view().mask_distance, [&](Range run, std::span<float> samples) {
      std::vector<int> earlier;
      for (int64_t n = run.begin; n < run.end; ++n) earlier.push_back(spreads[shell_of[n]].count++);
      parallel_for(std::ssize(parts), [&](int64_t part) {
        for (int64_t k = 0; k < run.size(); ++k)
          spreads[shell_of[run.begin + k]].add(&samples[k * level.grid().voxels()], earlier[k], level.mask_voxels(),
                                               parts[part]);
      });
      sink(samples);
    });
    return spreads;
  };

  estimation.engine().correct(estimation.correction_for(estimate), estimate.replaced_slices);
  std::vector<float> weights = estimation.prediction_weights(estimate);
  const std::vector<Spread> predicted = spreads_of_mix(weights, [](std::span<float>) {});

  for (float& weight : weights) weight = -weight;
  for (int64_t n = 0; n < problem.volumes(); ++n) weights[n * problem.volumes() + n] += 1;
  estimation.engine().correct(estimation.correction_for(estimate), estimate.replaced_slices);
  estimation.engine().group_means(problem.merged_shell_of, {});
  const std::vector<Spread> left = spreads_of_mix(weights, residuals);

  constexpr float rounding_share = 1e-6F;  // Noise below this share of the signal is none.
  const size_t first = problem.shells[0].is_weighted() ? 1 : 0;
  std::vector<float> maps((first + problem.shells.size()) * level.grid().voxels());
  for (size_t shell = 0; shell < problem.shells.size(); ++shell) {
    // Against the mean of the others, a volume deviates more than against the mean of all.
    const auto count = static_cast<float>(problem.shells[shell].volumes.size());
    const bool is_weighted = problem.shells[shell].is_weighted();
    for (size_t at = 0; at < level.mask_voxels().size(); ++at) {
      const float signal = is_weighted ? predicted[shell].deviation(at) : predicted[shell].mean[at];
      const float noise = left[shell].deviation(at) * (is_weighted ? 1 : (count - 1) / count);
      const bool is_defined =
          noise > rounding_share * std::abs(predicted[shell].mean[at]) && std::isfinite(signal / noise);
      maps[(first + shell) * level.grid().voxels() + level.mask_voxels()[at]] = is_defined ? signal / noise : 0;
    }
  }
  return maps;
}

Susceptibility susceptibility_of(const Level& level, const Correction& correction) {
  return correction.susceptibility(level.view().field.empty() ? nullptr : level.view().field.data(),
                                   correction.field_changes.data());
}

std::vector<float> displacement_field(const Level& level, const Correction& correction, int64_t volume) {
  const EpiWarp& warp = correction.warps[volume];
  const Susceptibility susceptibility = susceptibility_of(level, correction);
  const CentredGrid& grid = level.grid();
  std::vector<float> field(3 * grid.voxels());
  each_voxel(grid, [&](Int3 voxel, int64_t offset) {
    const Vec3 index = widened(recorded_at(warp, grid, voxel, susceptibility.at(warp, grid, voxel)).index);
    for (int axis = 0; axis < 3; ++axis) {
      field[axis * grid.voxels() + offset] = (index[axis] - voxel[axis]) * grid.step(axis);
    }
  });
  return field;
}

std::vector<float> eddy_field(const CentredGrid& grid, const EpiWarp& warp) {
  std::vector<float> field(grid.voxels());
  each_voxel(grid, [&](Int3 voxel, int64_t offset) {
    field[offset] = warp.eddy_field(warp.to_scanner(grid.position(voxel))).value;
  });
  return field;
}

Moments moments_of(const Level& level) {
  Moments moments{{}, {{Vec3{}, Vec3{}, Vec3{}}}};
  const double share = 1.0 / level.mask_voxels().size();
  for (const int64_t voxel : level.mask_voxels()) {
    const Vec3 position = widened(level.grid().position(voxel_at(voxel, level.grid().size)));
    moments.mean = moments.mean + share * position;
    for (int row = 0; row < 3; ++row) {
      moments.products.rows[row] = moments.products.rows[row] + (share * position[row]) * position;
    }
  }
  return moments;
}

double rms_movement(const Moments& mask, const Pose& a, const Pose& b) {
  double squares = 0;
  for (int axis = 0; axis < 3; ++axis) {
    const Vec3 slope = a.matrix.rows[axis] - b.matrix.rows[axis];
    const double offset = a.offset[axis] - b.offset[axis];
    squares += dot(slope, mask.products * slope) + 2 * offset * dot(slope, mask.mean) + offset * offset;
  }
  return std::sqrt(std::max(squares, 0.0));
}

}  // namespace twinvox
