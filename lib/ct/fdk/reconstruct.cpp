#include "ct/fdk/reconstruct.h"

#include <future>

#include "core/parallel.h"

namespace twinvox::ct {
namespace {

void add_views(const FdkProblem& problem, const Source& source, Range slices, const Slab& slab,
               const FdkCapacity& capacity, FdkPipeline& pipeline, Monitor& monitor) {
  for (const Range batch : split({0, problem.views()}, capacity.batch_views)) {
    const auto readers = static_cast<int>(std::min<int64_t>(capacity.threads, batch.size()));
    parallel_for(batch.size(), [&](int64_t slot) {
      const int64_t view = batch.begin + slot;
      const auto fill = [&](std::span<float> column_weights, std::span<float> pixels) {
        const HostStage stage(monitor, "read", readers);
        problem.load(source, view, slab.measured_rows, column_weights, pixels);
      };
      pipeline.load_view(static_cast<int>(slot), problem.terms(view, slices, slab), fill);
    });
    pipeline.add_batch(static_cast<int>(batch.size()));
    monitor.advance(static_cast<double>(slices.size() * batch.size()) / static_cast<double>(problem.views()));
  }
}

void write_slab(const Box& box, int buffer, FdkPipeline& pipeline, const VolumeSink& sink, Monitor& monitor) {
  pipeline.wait_for_slab(buffer);
  const std::vector<Range> parts = split({0, samples_in(box)}, FdkPipeline::max_read_voxels);
  const auto writers = static_cast<int>(std::min<int64_t>(thread_count(), std::ssize(parts)));
  parallel_for(std::ssize(parts), [&](int64_t part) {
    pipeline.read_slab(buffer, parts[part], [&](std::span<const float> voxels) {
      const HostStage stage(monitor, "write", writers);
      sink(box, parts[part].begin, voxels);
    });
  });
}

}  // namespace

void reconstruct(const FdkProblem& problem, const Source& source, const FdkPlan& plan, Backend& backend,
                 const VolumeSink& sink, Monitor& monitor) {
  const std::unique_ptr<FdkPipeline> pipeline = backend.ct().start_fdk(problem.filter(), plan.capacity);
  std::vector<std::future<void>> writes(plan.capacity.slab_buffers);
  for (size_t index = 0; index < plan.slabs.size(); ++index) {
    const Range slices = plan.slabs[index];
    const auto buffer = static_cast<int>(index % writes.size());
    if (writes[buffer].valid()) writes[buffer].get();
    const Slab slab = problem.slab(slices);
    pipeline->begin_slab(slab, buffer);
    if (slab.filtered_rows.empty()) {
      monitor.advance(static_cast<double>(slices.size()));
    } else {
      add_views(problem, source, slices, slab, plan.capacity, *pipeline, monitor);
    }
    pipeline->end_slab();
    writes[buffer] = std::async(std::launch::async, [&, slices, buffer] {
      write_slab(problem.box(slices), buffer, *pipeline, sink, monitor);
      monitor.finished(slices);
    });
  }
  for (std::future<void>& write : writes) write.get();
  const FdkSeconds seconds = pipeline->seconds();
  monitor.add_seconds("filter", seconds.filter);
  monitor.add_seconds("backproject", seconds.backproject);
}

std::vector<float> reconstruct(const FdkProblem& problem, const Source& source, Backend& backend, const Limits& limits,
                               const PlanWishes& wishes) {
  const Range slices{0, problem.slices()};
  const Box whole = problem.box(slices);
  std::vector<float> volume(samples_in(whole));
  const auto store = [&](const Box& box, int64_t offset, std::span<const float> voxels) {
    copy_into_box(voxels, box, offset, {whole[0].end, whole[1].end, whole[2].end}, volume);
  };
  Monitor silent;
  reconstruct(problem, source, plan_fdk(problem, source, slices, backend, limits, wishes), backend, store, silent);
  return volume;
}

}  // namespace twinvox::ct
