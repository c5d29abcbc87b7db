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

[[noreturn]] void refuse_empty(const std::string& name) {
  throw InputError(
      "{} has no overlap with the output's grid, so the output would be empty. Check --like, and whether "
      "the transform needs --invert",
      name);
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
  require_spline_fits(source, backend.is_gpu());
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

int64_t ResampledSeries::host_bytes(const Warp& warp) const {
  const Size3& size = output.grid().size;
  return 4 * input.grid().samples() + resampling_memory(source_of(*this, {}), size, false).host +
         (warp.linear() ? 0 : warp.bytes() + warping_memory(warp, size, false).host);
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
  constexpr float largest_exact_label = 0x1p24F;
  if (may_round_labels &&
      std::ranges::any_of(values.all(), [](float one) { return std::abs(one) >= largest_exact_label; })) {
    monitor.warn(fmt::format(
        "{} has values of {:.0f} or more, which the float32 of the output rounds; if they are labels, store "
        "them as integers, and write no TIFF",
        input.name(), largest_exact_label));
  }
  return values;
}

void ResampledSeries::write(int64_t volume, const Samples& loaded, const Warp& warp, Range planes,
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
  const ResampleSource source = source_of(*this, loaded.all());
  if (const std::optional<Affine> transform = warp.linear()) {
    return resample_planes(source, grid_map(grid, *transform, input.grid()), grid.size, planes, context.backend, limits,
                           context.monitor, store);
  }
  {
    const HostStage stage(context.monitor, "read");
    warp.load();
  }
  Stopwatch clock;
  Loops& loops = context.backend.loops("resampling");
  const WarpedSource warped(source, input.grid(), loops, limits);
  std::vector<float> samples;
  warp_planes(warp, grid, planes, loops, limits, context.monitor, [&](Range slab, const Buffer<Vec3>& positions) {
    samples.resize(slab.size() * grid.size[0] * grid.size[1]);
    warped.sample(positions, samples);
    context.monitor.add_seconds("resample", clock.seconds());
    store(slab, samples);
    clock = {};
  });
}

void check_warp(const Warp& warp, const Grid& grid, const Grid& input, const std::string& name, Monitor& monitor) {
  constexpr int64_t tried_per_axis = 40;
  std::vector<Vec3> positions;
  for (const int64_t z : spread_over(grid.size[2], tried_per_axis))
    for (const int64_t y : spread_over(grid.size[1], tried_per_axis))
      for (const int64_t x : spread_over(grid.size[0], tried_per_axis))
        positions.push_back(grid.position(to_vector({x, y, z})));
  const WarpChecks checks = warp.move(positions);
  const FieldView shown{as_int3(input.size), inverse(index_to_world(input))};
  double inside = 0, outside = 0, unsolved = 0;
  for (size_t at = 0; at < positions.size(); ++at) {
    if (!shown.covers(shown.to_index(positions[at]))) continue;
    inside += 1;
    outside += static_cast<double>(checks.is_outside[at]);
    unsolved += static_cast<double>(checks.is_unsolved[at]);
  }
  // A small input may lie between the voxels that were tried.
  if (inside == 0 && !overlaps(box_around(positions), {}, input)) refuse_empty(name);
  if (outside > 0) {
    monitor.warn(fmt::format(
        "about {:.3g}% of what the output shows of {} lies beyond the field {}, which says nothing of how it moves "
        "there. Check --like, and whether the transform needs --invert",
        100 * outside / inside, name, checks.field));
  }
  if (unsolved > 0) {
    monitor.warn(fmt::format(
        "a field folds, so that its inverse was not found for about {:.3g}% of what the output shows of {}; give the "
        "inverse field that its program writes",
        100 * unsolved / inside, name));
  }
}

Resample::Resample(const ResampledSeries& series, const Grid& grid, std::vector<Warp> warps, Findings& findings)
    : series_(series), warps_(std::move(warps)) {
  series.set_grid(grid);
  int64_t other_fields = -warps_.front().bytes();
  for (const Warp& warp : warps_) {
    other_fields += warp.bytes();
    const std::optional<Affine> transform = warp.linear();
    if (!transform) continue;
    if (!overlaps(grid, *transform, series.input.grid())) refuse_empty(series.input.name());
    grid_map(grid, *transform, series.input.grid());
  }
  outline_ = {.units = series.input.volumes() * grid.size[2],
              .share_granule = grid.size[2],
              .least_host_bytes = series.host_bytes(warps_.front()) + other_fields,
              .held_in_memory = warps_.front().linear() ? "a volume and one plane of its result"
                                                        : "a volume, the fields and one plane of the result"};
  findings.details.insert({{"volumes", series.input.volumes()}, {"voxels", grid.samples()}});
}

void Resample::prepare(const Context& context) {
  for (const Warp& warp : warps_) {
    if (!warp.linear())
      check_warp(warp, series_.output.grid(), series_.input.grid(), series_.input.name(), context.monitor);
  }
}

void Resample::compute(Range units, const Context& context) {
  const int64_t planes = series_.output.grid().size[2];
  for (int64_t volume = units.begin / planes; volume * planes < units.end; ++volume) {
    const int64_t first = volume * planes;
    series_.write(volume, series_.load(volume, {}, std::nullopt, context.monitor),
                  warps_[warps_.size() == 1 ? 0 : volume],
                  intersection({units.begin - first, units.end - first}, {0, planes}), context, [&](Range slab) {
                    context.monitor.advance(static_cast<double>(slab.size()));
                    context.monitor.finished({first + slab.begin, first + slab.end});
                  });
  }
}

}  // namespace twinvox::registration
