#include "dwi/pipeline/regridding.h"

#include "backend/buffer.h"
#include "dwi/acquisition/images.h"

namespace twinvox {
namespace {

/// The spline of one volume on a backend.
class SplineOnBackend {
 public:
  SplineOnBackend(Loops& loops, Int3 size)
      : loops_(loops),
        size_(size),
        coefficients_(loops, padded(size).product()),
        scratch_(loops, loops.is_on_host() ? 0 : 2 * padded(size).product()) {}

  /// `periodic_axis` may be -1.
  const float* fit(const float* samples, int periodic_axis) const {
    const Taps filter = cubic_interpolator().prefilter;
    loops_.prefilter(samples, size_, {filter, filter, filter}, periodic_axis, scratch_.data(), coefficients_.data());
    return coefficients_.data();
  }

 private:
  Loops& loops_;
  Int3 size_;
  Buffer<float> coefficients_, scratch_;
};

}  // namespace

int64_t Regridding::device_bytes(const CentredGrid& from, const CentredGrid& to) {
  // Each of a dozen buffers is rounded up to whole pages.
  return 50 * padded(from.size).product() + 21 * to.voxels() + (int64_t{24} << 20);
}

std::vector<std::uint8_t> Regridding::carried(std::span<const std::uint8_t> mask, const CentredGrid& from) const {
  std::vector<std::uint8_t> moved(grid.voxels());
  each_voxel(grid, [&](Int3 voxel, int64_t at) {
    const Float3 index = from.index(narrowed(to_reference(widened(grid.position(voxel)))));
    if (from.excess(index) <= 0.5F) moved[at] = mask[offset_of(from.nearest(index), from.size)];
  });
  return moved;
}

void Regridding::correct(Estimation& estimation, const Estimate& estimate, std::span<const std::uint8_t> seen,
                         Backend& backend, const VolumeSink& sink) const {
  const Level& level = estimation.level();
  const CentredGrid& from = level.grid();
  const Correction correction = estimation.correction_for(estimate);
  const bool replaces = estimation.problem().settings.outliers.replace;
  const bool has_remainder = !correction.slice_warps.empty() || !correction.field_changes.empty();
  std::vector<float> field;
  for (size_t first = 0; first < level.view().field.size(); first += from.voxels())
    std::ranges::copy(resampled(level.view().field.subspan(first, from.voxels()), from, to_reference, grid),
                      std::back_inserter(field));
  const std::vector<std::uint8_t> wanted = carried(seen, from);

  Loops& loops = backend.loops("regrid");
  const auto field_there = Buffer<const float>::mirror(loops, field),
             own_field = Buffer<const float>::mirror(loops, level.view().field);
  const auto wanted_there = Buffer<const std::uint8_t>::mirror(loops, wanted),
             own_wanted = Buffer<const std::uint8_t>::mirror(loops, seen);
  const SplineOnBackend acquired_spline(loops, from.size), remainder_spline(loops, from.size);
  Buffer<float> staged(loops, from.voxels());
  const Buffer<float> out(loops, grid.voxels());
  CorrectOntoGrid own{from,
                      from,
                      {},
                      {},
                      correction.periodic,
                      cubic_interpolator().basis,
                      nullptr,
                      own_field.data(),
                      own_wanted.data(),
                      nullptr,
                      true,
                      staged.data()};
  CorrectOntoGrid other{
      from,    grid,  {},        {}, own.periodic, own.basis, nullptr, field_there.data(), wanted_there.data(),
      nullptr, false, out.data()};
  std::ranges::transform(to_reference.matrix.rows, other.placing.rotation, narrowed);
  other.placing.translation = narrowed(to_reference.offset);

  constexpr int64_t run_samples = int64_t{1} << 23;  // Enough to keep many threads compressing.
  const int64_t volumes = level.view().volumes,
                run = std::min(divide_up(run_samples, grid.voxels()), divide_up(volumes, 16));
  std::vector<float> acquired(from.voxels()), results(run * grid.voxels());
  int64_t n = 0;
  const auto correct_next = [&](std::span<const float> corrected) {
    outlier_free_volume(level, replaces ? &estimate.replaced_slices : nullptr, n, acquired);
    staged.upload(acquired);
    own.warp = other.warp = correction.warps[n];
    own.coefficients = other.coefficients =
        acquired_spline.fit(staged.data(), correction.periodic ? own.warp.axis : -1);
    if (has_remainder) {
      staged.upload(corrected);
      loops.for_each(from.size, own);
      other.remainder = remainder_spline.fit(staged.data(), -1);
    }
    loops.for_each(grid.size, other);
    out.download(std::span(results).subspan(n % run * grid.voxels(), grid.voxels()));
    ++n;
    if (n % run == 0 || n == volumes) sink(std::span(results).first(((n - 1) % run + 1) * grid.voxels()));
  };
  while (!has_remainder && n < volumes) correct_next({});
  if (!has_remainder) return;
  corrected_series(estimation, estimate, replaces, [&](std::span<float> samples) {
    for (; !samples.empty(); samples = samples.subspan(from.voxels())) correct_next(samples.first(from.voxels()));
  });
}

}  // namespace twinvox
