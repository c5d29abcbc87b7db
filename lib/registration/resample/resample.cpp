#include "registration/resample/resample.h"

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
  findings.details = {{"volumes", series.input.volumes()}, {"voxels", grid.samples()}};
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
