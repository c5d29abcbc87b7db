#include "ct/fdk/reconstruct.h"

#include "backend/require_within.h"
#include "core/parallel.h"
#include "core/text.h"
#include "core/thread_team.h"
#include "ct/fdk/helical_pipeline.h"
#include "ct/preprocess/raw_views.h"

namespace twinvox::ct {
namespace {

/// The sizes that a plan can give up to save memory.
struct Sizes {
  int64_t thickness, batch_views, slab_buffers, threads;
};

/// Kernels work on whole tiles of slices.
int64_t whole_tiles(int64_t thickness) { return round_up(thickness, thickness > 48 ? 64 : thickness > 8 ? 16 : 1); }

/// A batch of a helix also reads the views within half a fan of either end, so it should span several fans.
int64_t preferred_directions(const HelicalProblem& problem, int64_t thickness, const PlanWishes& wishes) {
  constexpr int64_t fans = 3, least_directions = 32, most_bytes = 2 * gibibyte;
  const Helix& helix = problem.helix();
  const Size3 size = helix.wedges().size;
  const int64_t middle = (problem.slicing().slices() - thickness) / 2;
  const int64_t half_turns = std::max<int64_t>(1, problem.half_turns_seeing({middle, middle + thickness}));
  const int64_t fan = std::llround(2 * helix.fan_angle(helix.reach().high) / helix.wedge_step());
  const int64_t most =
      std::max(least_directions, std::min(fans * fan, most_bytes / (4 * size[0] * size[1] * half_turns)));
  return std::clamp<int64_t>(wishes.most_batch_views / half_turns, 1,
                             divide_up(helix.directions(), divide_up(helix.directions(), most)));
}

HelicalCapacity helical_capacity(const FdkPlan& plan) {
  return {plan.capacity.slab_voxels, plan.capacity.batch_views, plan.half_turns, plan.capacity.threads};
}

Sizes preferred_sizes(const FdkProblem& problem, Range slices, bool is_gpu, const Limits& limits,
                      const PlanWishes& wishes) {
  // A GPU writes one slab while it computes the next, but neighbouring slabs share rows, which are read twice.
  constexpr int64_t least_gpu_slab_bytes = 128 * mebibyte, most_cpu_slices = 256;
  const int64_t bytes = 4 * samples_in(problem.box(slices));
  const int64_t most_gpu_slabs = bytes > 16 * gibibyte ? 8 : 4;  // Nothing hides the writing of the last.
  int64_t slabs = is_gpu ? std::clamp<int64_t>(bytes / least_gpu_slab_bytes, 1, most_gpu_slabs)
                         : divide_up(slices.size(), most_cpu_slices);
  if (problem.circle() && problem.circle()->gridding() != nullptr) {
    constexpr int64_t most_fourier_slices = 128;  // It keeps their rows of all views, and reads few rows twice.
    slabs = std::max(slabs, divide_up(slices.size(), most_fourier_slices));
  }
  if (problem.slice_axis() == 0) slabs = 1;  // Such slabs lie scattered through the file.
  if (problem.helix() && is_gpu) slabs = 1;  // The host, which is the slower, rebins again what slabs share.
  int64_t thickness = whole_tiles(divide_up(slices.size(), slabs));
  if (limits.frequent_checkpoints) {
    // On the CPU, starting a line of voxels costs as much as 50 of them, so thin slabs are slow.
    constexpr int64_t checkpoints = 8, thick_slices = 128, least_slices = 8;
    const int64_t wanted =
        std::max(divide_up(problem.slices(), checkpoints), std::min(thick_slices, divide_up(problem.slices(), 2)));
    thickness = std::min(thickness, whole_tiles(std::max(least_slices, wanted)));
  }
  thickness = std::min({thickness, slices.size(), divide_up(problem.slices(), wishes.least_slabs)});
  if (problem.helix()) return {thickness, preferred_directions(*problem.helix(), thickness, wishes), 1, thread_count()};
  const int64_t batch_views =
      std::min<int64_t>({problem.views(), wishes.most_batch_views, FdkCapacity::max_batch_views});
  return {thickness, batch_views, is_gpu ? 2 : 1, thread_count()};
}

FdkPlan plan_with(const Sizes& sizes, const FdkProblem& problem, const Source& source, const RawViews* raw,
                  Range slices, Backend& backend) {
  FdkPlan plan{.slabs = split(slices, sizes.thickness), .raw = raw};
  FdkCapacity& capacity = plan.capacity;
  capacity.slab_buffers = static_cast<int>(std::min(sizes.slab_buffers, std::ssize(plan.slabs)));
  capacity.batch_views = static_cast<int>(sizes.batch_views);
  capacity.threads = static_cast<int>(sizes.threads);
  capacity.slab_voxels = samples_in(problem.box(plan.slabs.front()));
  if (const std::optional<HelicalProblem>& helix = problem.helix()) {
    for (const Range part : plan.slabs) plan.half_turns = std::max(plan.half_turns, helix->half_turns_seeing(part));
    plan.memory = HelicalPipeline::memory(*helix, source, helical_capacity(plan), backend);
    return plan;
  }
  const CircularProblem& circle = *problem.circle();
  capacity.gridding = circle.gridding();
  for (const Range part : plan.slabs) {
    const Slab slab = circle.slab(part);
    capacity.measured_rows = std::max(capacity.measured_rows, static_cast<int>(slab.measured_rows.size()));
    capacity.filtered_rows = std::max(capacity.filtered_rows, static_cast<int>(slab.filtered_rows.size()));
    if (raw != nullptr && !slab.filtered_rows.empty())
      capacity.stored_rows =
          std::max(capacity.stored_rows, static_cast<int>(raw->correction.stored_rows(slab.measured_rows).size()));
  }
  if (raw != nullptr) capacity.correction = &raw->correction;
  plan.memory = backend.ct().fdk_memory(circle.filter(), capacity);
  plan.memory.host += (sizes.threads + 2) * circle.scratch_bytes(source, capacity.measured_rows);
  return plan;
}

int64_t excess(const FdkPlan& plan, const Limits& limits) {
  return std::max<int64_t>(0, plan.memory.host - limits.memory.host) +
         std::max<int64_t>(0, plan.memory.device - limits.memory.device);
}

void load_views(const CircularProblem& problem, const Source& source, Range batch, Range slices, const Slab& slab,
                const FdkPlan& plan, FdkPipeline& pipeline, Monitor& monitor) {
  const auto readers = static_cast<int>(std::min<int64_t>(plan.capacity.threads, batch.size()));
  parallel_for(batch.size(), [&](int64_t slot) {
    const int64_t view = batch.begin + slot;
    const auto fill = [&](std::span<float> column_weights, std::span<float> pixels) {
      const HostStage stage(monitor, "read", readers);
      if (plan.raw == nullptr) return problem.load(source, view, slab.measured_rows, column_weights, pixels);
      problem.redundancy().column_weights(view, column_weights);
      plan.raw->read(view, plan.raw->correction.stored_rows(slab.measured_rows), std::as_writable_bytes(pixels));
    };
    pipeline.load_view(static_cast<int>(slot), problem.terms(view, slices, slab), fill);
  });
}

void load_resident_views(const CircularProblem& problem, const RawViews& raw, Range batch, Range slices,
                         const Slab& slab, ResidentFdk& pipeline) {
  const int64_t columns = problem.filter().row.measured_columns;
  std::vector<ViewTerms> terms(batch.size());
  std::vector<float> weights(batch.size() * columns);
  parallel_for(batch.size(), [&](int64_t slot) {
    terms[slot] = problem.terms(batch.begin + slot, slices, slab);
    problem.redundancy().column_weights(batch.begin + slot, std::span(weights).subspan(slot * columns, columns));
  });
  const Size3& stored = raw.correction.stored;
  const int64_t first_row = batch.begin * stored[1] + raw.correction.stored_rows(slab.measured_rows).begin;
  pipeline.load_views(terms, weights, raw.on_device + first_row * stored[0], stored[0] * stored[1]);
}

void add_views(const CircularProblem& problem, const Source& source, Range slices, const Slab& slab,
               const FdkPlan& plan, FdkPipeline& pipeline, Monitor& monitor) {
  for (const Range batch : split({0, problem.views()}, plan.capacity.batch_views)) {
    if (plan.raw != nullptr && plan.raw->on_device != nullptr && pipeline.resident() != nullptr) {
      load_resident_views(problem, *plan.raw, batch, slices, slab, *pipeline.resident());
    } else {
      load_views(problem, source, batch, slices, slab, plan, pipeline, monitor);
    }
    pipeline.add_batch(static_cast<int>(batch.size()));
    monitor.advance(static_cast<double>(slices.size() * batch.size()) / static_cast<double>(problem.views()));
  }
}

void write_slab(const Box& box, int buffer, FdkPipeline& pipeline, const VolumeSink& sink, Monitor& monitor) {
  const std::vector<Range> parts = split({0, samples_in(box)}, FdkPipeline::max_read_voxels);
  const auto writers = static_cast<int>(std::min<int64_t>(thread_count(), std::ssize(parts)));
  parallel_for(std::ssize(parts), [&](int64_t part) {
    pipeline.read_slab(buffer, parts[part], [&](std::span<const float> voxels) {
      const HostStage stage(monitor, "write", writers);
      sink(box, parts[part].begin, voxels);
    });
  });
}

void copy_slab(const FdkProblem& problem, Range slices, int buffer, ResidentFdk& pipeline, float* volume) {
  const Box whole = problem.box({0, problem.slices()});
  int64_t slice_run = 1;  // The voxels of a slice that follow each other.
  for (int axis = 0; axis < problem.slice_axis(); ++axis) slice_run *= whole[axis].size();
  const int64_t pitch = slice_run * problem.slices();
  pipeline.copy_slab(buffer, samples_in(whole) / pitch, slice_run * slices.size(), pitch,
                     volume + slice_run * slices.begin);
}

void reconstruct_helix(const FdkProblem& problem, const Source& source, const FdkPlan& plan, Backend& backend,
                       const VolumeSink& sink, Monitor& monitor) {
  HelicalPipeline pipeline(*problem.helix(), source, helical_capacity(plan), backend);
  for (const Range slices : plan.slabs) {
    const std::span<const float> voxels = pipeline.reconstruct(slices, monitor);
    const std::vector<Range> parts = split({0, std::ssize(voxels)}, FdkPipeline::max_read_voxels);
    {
      const HostStage stage(monitor, "write");
      parallel_for(std::ssize(parts), [&](int64_t part) {
        sink(problem.box(slices), parts[part].begin, voxels.subspan(parts[part].begin, parts[part].size()));
      });
    }
    monitor.finished(slices);
  }
}

/// The smallest plan, if none fits.
FdkPlan fastest_plan(const FdkProblem& problem, const Source& source, const RawViews* raw, Range slices,
                     Backend& backend, const Limits& limits, const PlanWishes& wishes) {
  Sizes sizes = preferred_sizes(problem, slices, backend.is_gpu(), limits, wishes);
  FdkPlan plan = plan_with(sizes, problem, source, raw, slices, backend);
  const bool overflows_device = plan.memory.device > limits.memory.device;
  // Halve whatever saves most: first while that costs little speed, and only then as far as it goes.
  for (const Sizes& least : {Sizes{64, 32, 1, sizes.threads}, Sizes{16, 8, 1, 4}, Sizes{1, 1, 1, 1}}) {
    for (bool shrunk = true; shrunk && excess(plan, limits) > 0;) {
      shrunk = false;
      const Sizes before = sizes;
      for (int64_t Sizes::* size : {&Sizes::thickness, &Sizes::slab_buffers, &Sizes::batch_views, &Sizes::threads}) {
        if (before.*size <= least.*size) continue;
        Sizes smaller = before;
        smaller.*size = std::max(least.*size, before.*size / 2);
        if (whole_tiles(smaller.thickness) < before.thickness) smaller.thickness = whole_tiles(smaller.thickness);
        FdkPlan candidate = plan_with(smaller, problem, source, raw, slices, backend);
        if (shrunk && excess(candidate, limits) >= excess(plan, limits)) continue;
        plan = std::move(candidate), sizes = smaller, shrunk = true;
      }
    }
  }
  plan.capacity.has_few_slices = wishes.output_slices.value_or(problem.slices()) <= FdkCapacity::few_slices;
  plan.shrank_to_fit_device = overflows_device;
  return plan;
}

}  // namespace

FdkPlan plan_fdk(const FdkProblem& problem, const Source& source, Range slices, Backend& backend, const Limits& limits,
                 const PlanWishes& wishes, const RawViews* raw) {
  if (!backend.ct().corrects_views() || !problem.circle() || !problem.circle()->takes_rows_as_measured()) raw = nullptr;
  FdkPlan plan = fastest_plan(problem, source, raw, slices, backend, limits, wishes);
  if (raw != nullptr && excess(plan, limits) > 0) {
    plan = fastest_plan(problem, source, nullptr, slices, backend, limits, wishes);
    plan.shrank_to_fit_device = true;
  }
  require_within(limits, plan.memory, "one slice and one view");
  return plan;
}

void reconstruct(const FdkProblem& problem, const Source& source, const FdkPlan& plan, Backend& backend,
                 const VolumeSink& sink, Monitor& monitor, float* device_volume) {
  if (problem.helix()) return reconstruct_helix(problem, source, plan, backend, sink, monitor);
  const CircularProblem& circle = *problem.circle();
  const std::unique_ptr<FdkPipeline> pipeline = backend.ct().start_fdk(circle.filter(), plan.capacity);
  std::vector<std::future<void>> writes(plan.capacity.slab_buffers);
  std::future<void> next_faults;
  for (size_t index = 0; index < plan.slabs.size(); ++index) {
    const Range slices = plan.slabs[index];
    const auto buffer = static_cast<int>(index % writes.size());
    if (writes[buffer].valid()) writes[buffer].get();
    const Slab slab = circle.slab(slices);
    if (plan.raw != nullptr) {
      const HostStage stage(monitor, "read");
      if (next_faults.valid()) next_faults.get();
      plan.raw->find_faults(slab.measured_rows);
    }
    // The host searches the next slab's rows while the GPU works on these.
    if (plan.raw != nullptr && index + 1 < plan.slabs.size())
      next_faults = in_background(
          std::bind_front(&RawViews::find_faults, plan.raw, circle.slab(plan.slabs[index + 1]).measured_rows));
    pipeline->begin_slab(slab, buffer);
    if (slab.filtered_rows.empty()) {
      monitor.advance(static_cast<double>(slices.size()));
    } else {
      add_views(circle, source, slices, slab, plan, *pipeline, monitor);
    }
    pipeline->end_slab();
    writes[buffer] = in_background([&, slices, buffer] {
      pipeline->wait_for_slab(buffer);
      if (device_volume != nullptr && pipeline->resident() != nullptr) {
        copy_slab(problem, slices, buffer, *pipeline->resident(), device_volume);
      } else {
        write_slab(problem.box(slices), buffer, *pipeline, sink, monitor);
      }
      monitor.finished(slices);
    });
  }
  for (std::future<void>& write : writes) write.get();
  const FdkSeconds seconds = pipeline->seconds();
  monitor.add_seconds("filter", seconds.filter);
  monitor.add_seconds("backproject", seconds.backproject);
}

std::vector<float> reconstruct(const FdkProblem& problem, const Source& source, Backend& backend, const Limits& limits,
                               const PlanWishes& wishes, const RawViews* raw) {
  const Range slices{0, problem.slices()};
  const Box whole = problem.box(slices);
  std::vector<float> volume(samples_in(whole));
  const auto store = [&](const Box& box, int64_t offset, std::span<const float> voxels) {
    copy_into_box(voxels, box, offset, {whole[0].end, whole[1].end, whole[2].end}, volume);
  };
  Monitor silent;
  reconstruct(problem, source, plan_fdk(problem, source, slices, backend, limits, wishes, raw), backend, store, silent);
  return volume;
}

}  // namespace twinvox::ct
