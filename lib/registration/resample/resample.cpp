#include "registration/resample/resample.h"

#include "backend/require_within.h"
#include "core/finite.h"
#include "core/parallel.h"
#include "core/text.h"

namespace twinvox::registration {
namespace {

constexpr int64_t max_plane_samples = int64_t{1} << 30;

ResampleSource source_of(const ResampledSeries& series, std::span<const float> samples) {
  return {as_int3(series.input.grid().size), samples, series.interpolation, series.fill};
}

}  // namespace

GridMap grid_map(const Grid& from, const Affine& transform, const Grid& to) {
  const Affine map = inverse(index_to_world(to)) * transform * index_to_world(from);
  for (const Vec3& corner : corners_of(from)) {
    if (!(norm(map(corner)) < 0x1p29))
      throw InputError(
          "the output's grid reaches over 2^29 voxels beyond the input; check their units, and the transform");
  }
  const auto exact = [](const Vec3& index) {
    const Vec3 scaled = std::exp2(ExactIndex::fraction_bits) * index;
    return ExactIndex{std::llround(scaled.x), std::llround(scaled.y), std::llround(scaled.z)};
  };
  return {exact(map.offset), {exact(map.matrix.column(0)), exact(map.matrix.column(1)), exact(map.matrix.column(2))}};
}

Memory resampling_memory(const ResampleSource& source, const Size3& size, bool is_gpu) {
  const int64_t plane = 4 * size[0] * size[1];
  if (!is_gpu) return {source.spline_bytes() + plane, 0};
  return {plane, std::max(source.spline_bytes(), 4 * source.size.product()) + plane};
}

void resample_planes(const ResampleSource& source, const GridMap& map, const Size3& size, Range planes,
                     Backend& backend, const Limits& limits, Monitor& monitor,
                     const std::function<void(Range, std::span<float>)>& use) {
  const Memory least = resampling_memory(source, size, backend.is_gpu());
  require_within(limits, least, "a volume and one plane of its result");
  if (backend.is_gpu() && source.spline_bytes() > max_gpu_spline_bytes) {
    throw BackendError({FaultKind::other, "planning", "on a GPU, spline interpolation takes at most 2 billion voxels",
                        "Use --backend cpu, or linear interpolation"});
  }
  const int64_t plane_samples = size[0] * size[1], plane_bytes = 4 * plane_samples;
  // Slabs large enough to keep the backend busy; and enough of them to resume from.
  constexpr int64_t slab_bytes = 32 * mebibyte, fewest_checkpoints = 8;
  int64_t step = std::min(planes.size(), 1 + std::min(slab_bytes, limits.memory.host - least.host) / plane_bytes);
  if (limits.frequent_checkpoints) step = std::min(step, divide_up(size[2], fewest_checkpoints));
  if (const int64_t fitting = 1 + (limits.memory.device - least.device) / plane_bytes;
      backend.is_gpu() && fitting < step) {
    step = fitting;
    monitor.shrank_to_fit_device();
  }
  Stopwatch clock;
  const std::unique_ptr<Resampler> resampler = backend.registration().open_resampler(source);
  const Samples slab(step * plane_samples);
  for (const Range part : split(planes, step)) {
    GridMap from_part = map;
    from_part.origin = map({0, 0, static_cast<int>(part.begin)});
    const std::span<float> samples = slab.all().first(part.size() * plane_samples);
    resampler->resample(from_part, as_int3({size[0], size[1], part.size()}), samples);
    monitor.add_seconds("resample", clock.seconds());
    use(part, samples);
    clock = {};
  }
}

void ResampledSeries::set_grid(const Grid& grid) const {
  if (grid.size[0] * grid.size[1] > max_plane_samples || input.volumes() > max_grid_samples / grid.samples()) {
    throw InputError(
        "{} would have {} volumes of {}; the limits are 2^30 voxels in a plane and 2^40 in all. Crop the grid",
        output.name(), input.volumes(), to_text(grid.size));
  }
  output.set_layout(grid, input.volumes());
}

int64_t ResampledSeries::host_bytes() const {
  return 4 * input.grid().samples() + resampling_memory(source_of(*this, {}), output.grid().size, false).host;
}

Samples ResampledSeries::load(int64_t volume, Samples values, std::optional<float> padding, Monitor& monitor) const {
  const HostStage stage(monitor, "read");
  if (values.empty() || holds_labels) {
    if (values.empty()) values = Samples(input.grid().samples());
    input.read_volume(volume, values.all());
  }
  if (holds_labels) return values;

  const std::vector<Range> blocks = split({0, input.grid().samples()}, mebibyte / 4);
  std::atomic<bool> has_gaps = false;
  parallel_for(std::ssize(blocks), [&](int64_t n) {
    const std::span<float> block = values.all().subspan(blocks[n].begin, blocks[n].size());
    if (padding) std::ranges::replace(block, *padding, fill);
    if (all_finite(block)) return;
    has_gaps = true;
    std::ranges::replace_if(block, [](float value) { return !std::isfinite(value); }, fill);
  });
  if (has_gaps) {
    monitor.warn(fmt::format("{} has NaN or infinite voxels, which are resampled as {:g}; --fill sets that value",
                             input.name(), fill));
  }
  return values;
}

void ResampledSeries::write(int64_t volume, const Samples& loaded, const Affine& transform, Range planes,
                            const Context& context, const std::function<void(Range)>& written) const {
  const Grid& grid = output.grid();
  const auto store = [&](Range slab, std::span<float> samples) {
    const HostStage stage(context.monitor, "write");
    const int64_t first = volume * grid.size[2];
    output.write_planes({first + slab.begin, first + slab.end}, samples);
    written(slab);
  };
  Limits limits = context.limits;
  limits.memory.host = std::max<int64_t>(0, limits.memory.host - loaded.all().size_bytes());
  resample_planes(source_of(*this, loaded.all()), grid_map(grid, transform, input.grid()), grid.size, planes,
                  context.backend, limits, context.monitor, store);
}

Resample::Resample(const ResampledSeries& series, const Grid& grid, std::vector<Affine> transforms, Findings& findings)
    : series_(series), transforms_(std::move(transforms)) {
  series.set_grid(grid);
  for (const Affine& transform : transforms_) {
    if (!overlaps(grid, transform, series.input.grid())) {
      throw InputError(
          "{} has no overlap with the output's grid, so the output would be empty. Check --like, and whether "
          "the transform needs --invert",
          series.input.name());
    }
    grid_map(grid, transform, series.input.grid());
  }
  outline_ = {.units = series.input.volumes() * grid.size[2],
              .share_granule = grid.size[2],
              .least_host_bytes = series.host_bytes(),
              .held_in_memory = "a volume and one plane of its result"};
  findings.details.insert({{"volumes", series.input.volumes()}, {"voxels", grid.samples()}});
}

void Resample::compute(Range units, const Context& context) {
  const int64_t planes = series_.output.grid().size[2];
  for (int64_t volume = units.begin / planes; volume * planes < units.end; ++volume) {
    const int64_t first = volume * planes;
    series_.write(volume, series_.load(volume, {}, std::nullopt, context.monitor),
                  transforms_[transforms_.size() == 1 ? 0 : volume],
                  intersection({units.begin - first, units.end - first}, {0, planes}), context, [&](Range slab) {
                    context.monitor.advance(static_cast<double>(slab.size()));
                    context.monitor.finished({first + slab.begin, first + slab.end});
                  });
  }
}

}  // namespace twinvox::registration
