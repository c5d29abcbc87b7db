#include "ct/fdk/helical_pipeline.h"

#include "core/parallel.h"
#include "numerics/conversions.h"
#include "operation/host_filter.h"

namespace twinvox::ct {
namespace {

/// So many directions keep a tile's columns in the cache, and this many sums keep a launch short on a small GPU.
constexpr int64_t launch_directions = 16, launch_updates = int64_t{1} << 30;
/// A GPU shows that it is alive only when the host waits for it, so the host does that after this many launches.
constexpr int64_t most_queued_launches = 32;

ColumnLayout layout_of(const HelicalProblem& problem) {
  return {problem.filter().filtered_columns, static_cast<int>(problem.helix().wedges().size[1])};
}

/// The filter takes a weight for each column, and then the rows.
int64_t staged_floats(const HelicalProblem& problem) {
  const Size3 size = problem.helix().wedges().size;
  return size[0] * (size[1] + 1);
}

/// With the columns of zeros on either side.
std::vector<WedgeColumn> fans_of(const Helix& helix) {
  std::vector<WedgeColumn> fans;
  for (int64_t column = -1; column <= helix.wedges().size[0]; ++column) {
    const double offset = helix.offset_of(column), height = helix.row_height(offset);
    fans.push_back({static_cast<float>(helix.source_height(helix.fan_angle(offset)) - helix.source_height(0)),
                    static_cast<float>(height), static_cast<float>(height * helix.convergence(offset))});
  }
  return fans;
}

std::vector<float> with_margins(std::vector<float> weights) {
  weights.insert(weights.begin(), WeightedRows::margin, 0);
  weights.insert(weights.end(), WeightedRows::margin, 0);
  return weights;
}

/// What filtered rows are multiplied by. Smoothing across rows counts those beyond the detector as zero. In a helix
/// every voxel passes the outermost rows, so besides their weights they get that loss back.
std::vector<float> row_gains_of(const HelicalProblem& problem) {
  const ViewFilter& filter = problem.filter();
  std::vector<float> gains = problem.row_weights();
  const int64_t rows = std::ssize(gains);
  for (int64_t row = 0; row < rows; ++row) {
    const Range near = intersection({row - filter.vertical_reach(), row + filter.vertical_reach() + 1}, {0, rows});
    double sum = 0;
    for (int64_t other = near.begin; other < near.end; ++other) sum += filter.vertical_taps[std::abs(other - row)];
    gains[row] = static_cast<float>(gains[row] / sum);
  }
  return gains;
}

template <int Run>
void launch(Loops& loops, const HelixWork& work) {
  const BackprojectHelix<Run> step{work};
  loops.for_each(step.calls(), step);
}

}  // namespace

Memory HelicalPipeline::memory(const HelicalProblem& problem, const Source& source, const HelicalCapacity& capacity,
                               Backend& backend) {
  const ColumnLayout layout = layout_of(problem);
  const int64_t held =
      4 * (capacity.slab_voxels + layout.floats(static_cast<int>(capacity.directions * capacity.half_turns))) +
      4 * (layout.pitch + WeightedRows::margin) + (layout.columns + 2) * int64_t{sizeof(WedgeColumn)} +
      capacity.directions * int64_t{sizeof(WedgeDirection)};
  const int64_t scratch = problem.scratch_bytes(source) + 4 * filter_scratch_floats(problem.filter());
  return {held + 4 * capacity.directions * staged_floats(problem) + capacity.threads * scratch,
          backend.is_gpu() ? held : 0};
}

HelicalPipeline::HelicalPipeline(const HelicalProblem& problem, const Source& source, const HelicalCapacity& capacity,
                                 Backend& backend)
    : problem_(problem),
      source_(source),
      capacity_(capacity),
      loops_(backend.loops("backproject")),
      layout_(layout_of(problem)),
      scratch_(capacity.threads * filter_scratch_floats(problem.filter())),
      staged_(capacity.directions * staged_floats(problem)),
      filtered_(layout_.floats(static_cast<int>(capacity.directions * capacity.half_turns))),
      voxels_(capacity.slab_voxels),
      fans_(fans_of(problem.helix())),
      row_weights_(with_margins(problem.row_weights())),
      row_gains_(row_gains_of(problem)),
      backend_weights_(Buffer<float>::mirror(loops_, row_weights_)),
      backend_fans_(Buffer<WedgeColumn>::mirror(loops_, fans_)),
      backend_directions_(loops_, capacity.directions) {
  const auto zeros_beside = [&](const PageBuffer& host, int64_t floats) {
    return loops_.is_on_host() ? Buffer<float>::mirror(loops_, {host.data(), static_cast<size_t>(floats)})
                               : Buffer<float>(loops_, floats);
  };
  backend_filtered_ =
      zeros_beside(filtered_, layout_.floats(static_cast<int>(capacity.directions * capacity.half_turns)));
  backend_voxels_ = zeros_beside(voxels_, capacity.slab_voxels);
}

std::span<const float> HelicalPipeline::reconstruct(Range slices, Monitor& monitor) {
  const std::span voxels(voxels_.data(), samples_in(problem_.slicing().box(slices)));
  loops_.for_each(std::ssize(voxels), Fill{0, backend_voxels_.data()});
  const Range wedges = problem_.wedges_seeing(slices);
  const int64_t half_turn = problem_.helix().directions();
  // Every slab takes the directions in the same order, so that its sums round alike.
  const int64_t start = wedges.begin / half_turn * half_turn;
  for (const Range batch : split({start, start + half_turn}, capacity_.directions)) {
    for (int64_t first = batch.begin, slot = 0; first < wedges.end; first += half_turn, slot += capacity_.directions) {
      const Range held = intersection(wedges, {first, first + batch.size()});
      if (!held.empty()) load(slices, held, slot + held.begin - first, monitor);
    }
    const Stopwatch clock;
    backproject(slices, wedges, batch.begin, batch.size());
    monitor.add_seconds("backproject", clock.seconds());
    monitor.advance(static_cast<double>(slices.size() * batch.size()) / static_cast<double>(half_turn));
  }
  const Stopwatch clock;
  backend_voxels_.download(voxels);
  monitor.add_seconds("backproject", clock.seconds());
  return voxels;
}

void HelicalPipeline::load(Range slices, Range wedges, int64_t first_slot, Monitor& monitor) {
  const Range rows = problem_.rows_seeing(slices, wedges);
  if (rows.empty()) return;
  const int reach = problem_.filter().vertical_reach();
  const Range measured = intersection({rows.begin - reach, rows.end + reach}, {0, std::ssize(row_gains_)});
  const int64_t stride = staged_floats(problem_), first = layout_.view_offset(static_cast<int>(first_slot));
  {
    const HostStage stage(monitor, "read");
    problem_.rebin(source_, wedges, measured, capacity_.threads, stride, staged_.data() + layout_.columns);
  }
  {
    const HostStage stage(monitor, "filter");
    const std::vector<Range> parts = split({0, wedges.size()}, divide_up(wedges.size(), capacity_.threads));
    parallel_for(std::ssize(parts), [&](int64_t part) {
      float* scratch = scratch_.data() + part * filter_scratch_floats(problem_.filter());
      for (int64_t wedge = parts[part].begin; wedge < parts[part].end; ++wedge) {
        filter(rows, measured, staged_.data() + wedge * stride, scratch,
               filtered_.data() + first + wedge * layout_.view_stride());
      }
    });
  }
  const Stopwatch clock;  // This waits for the batch before.
  backend_filtered_.upload({filtered_.data() + first, static_cast<size_t>(wedges.size() * layout_.view_stride())},
                           first);
  monitor.add_seconds("backproject", clock.seconds());
}

void HelicalPipeline::filter(Range rows, Range measured, float* staged, float* scratch, float* filtered) const {
  std::fill_n(staged, layout_.columns, 1.0F);
  filter_on_host(problem_.filter(), {.measured_rows = measured, .filtered_rows = rows},
                 {.scale = static_cast<float>(problem_.helix().wedge_step())}, staged, scratch, layout_,
                 filtered + rows.begin);
  static_assert(WeightedRows::margin <= ColumnLayout::row_group + 2, "the layout's gap between columns");
  for (int64_t column = 0; column < layout_.columns; ++column, filtered += layout_.pitch) {
    for (int64_t row = rows.begin; row < rows.end; ++row) filtered[row] *= row_gains_[row];
    std::fill_n(filtered + rows.end, WeightedRows::margin, 0.0F);
  }
}

void HelicalPipeline::backproject(Range slices, Range wedges, int64_t first_wedge, int64_t directions) {
  const Helix& helix = problem_.helix();
  const Slicing& slicing = problem_.slicing();
  const bool is_reversed = slicing.step(1).y < 0;
  const Slab slab = slicing.slab(slices, is_reversed);
  const Vec3 up = (is_reversed ? -1 : 1) * slicing.step(1);
  const Vec3 origin =
      slicing.volume().origin + static_cast<double>(is_reversed ? slices.end - 1 : slices.begin) * slicing.step(1);

  // Heights count from the slab, so that they keep their digits on a long helix.
  std::vector<WedgeDirection> ways;
  const int64_t half_turn = helix.directions();
  for (int64_t wedge = first_wedge; wedge < first_wedge + directions; ++wedge) {
    const double angle = helix.wedge_angle(wedge);
    const Float3 across = narrowed(1 / helix.wedges().spacing.x * helix.across(angle));
    const Float3 towards = narrowed(helix.towards_source(angle));
    ways.push_back({across.x, across.z, towards.x, towards.z, static_cast<float>(helix.source_height(angle) - origin.y),
                    wedge < wedges.begin ? 1 : 0,
                    static_cast<int>(divide_up(std::max<int64_t>(wedges.end - wedge, 0), half_turn))});
  }
  backend_directions_.upload(ways);

  HelixWork work{.row_weights = backend_weights_.data() + WeightedRows::margin,
                 .column_stride = layout_.pitch,
                 .direction_stride = layout_.view_stride(),
                 .half_turn_stride = capacity_.directions * layout_.view_stride(),
                 .columns = layout_.columns,
                 .rows = static_cast<int>(row_gains_.size()),
                 .first_row = static_cast<float>(helix.first_row()),
                 .half_turn_rise = static_cast<float>(helix.feed() / 2),
                 .fans = backend_fans_.data(),
                 .stride_x = slab.stride[0],
                 .stride_y = slab.stride[1],
                 .stride_z = slab.stride[2],
                 .step_x = narrowed(slicing.step(0)),
                 .step_y = narrowed(up),
                 .step_z = narrowed(slicing.step(2))};
  constexpr double most_drift = 1e-3;  // In columns, over a run.
  const bool is_along_axis = cpu_helix_run * distance_from_axis(up) < most_drift * helix.wedges().spacing.x;
  const auto launch_part = !is_along_axis        ? launch<1>
                           : loops_.is_on_host() ? launch<cpu_helix_run>
                                                 : launch<gpu_helix_run>;
  const auto wedges_a_direction = static_cast<int64_t>(2 / helix.pitch()) + 1;
  const int64_t plane_updates = slab.size[0] * slab.size[1] * launch_directions * wedges_a_direction;
  int64_t launches = 0;
  for (const Range planes :
       split({0, slab.size[2]}, round_up(divide_up(launch_updates, plane_updates), HelixWork::tile_side))) {
    work.voxels = backend_voxels_.data() + slab.first_voxel + planes.begin * slab.stride[2];
    work.size = {static_cast<int>(slab.size[0]), static_cast<int>(slab.size[1]), static_cast<int>(planes.size())};
    work.origin = narrowed(Vec3{origin.x, 0, origin.z} + static_cast<double>(planes.begin) * slicing.step(2));
    const int64_t affordable = launch_directions * launch_updates / (plane_updates * planes.size());
    for (const Range part : split({0, directions}, std::clamp<int64_t>(2 * affordable, 1, launch_directions))) {
      work.filtered = backend_filtered_.data() + layout_.view_offset(static_cast<int>(part.begin));
      work.directions = backend_directions_.data() + part.begin;
      work.direction_count = static_cast<int>(part.size());
      launch_part(loops_, work);
      if (float voxel = 0; ++launches % most_queued_launches == 0) backend_voxels_.download({&voxel, 1});
    }
  }
}

}  // namespace twinvox::ct
