#include "ct/projector/projector.h"

#include "api/samples.h"
#include "api/scan.h"
#include "backend/require_within.h"
#include "core/page_buffer.h"
#include "ct/geometry/voxel_order.h"

namespace twinvox::v1 {

/// The map itself. Its kernels are fastest with the volume's `fast_axis` exchanged with its second.
struct Rays {
  ct::Geometry geometry;
  twinvox::Grid detector, volume;
  ct::ProjectorChoice choice;
  int fast_axis = 1;

  Range views() const { return {0, detector.size[2]}; }
  ct::Projector on(twinvox::Backend& backend, const Limits& limits, int axis) const {
    return {backend, limits, geometry, detector, ct::with_second_axis(volume, axis), choice};
  }
};

/// For arrays that lie anywhere. The units are the volumes of the batch.
class ApplyProjector final : public Operation {
 public:
  ApplyProjector(const Rays& rays, bool is_transposed, const ImageSource& input, OutputSink& output)
      : rays_(rays), is_transposed_(is_transposed), input_(input), output_(output) {
    outline_ = {.units = input.volumes(), .share_granule = 1};
  }

  void compute(Range units, const Context& context) override {
    const int64_t inputs = input_.grid().samples(), outputs = output_.grid().samples(), voxels = rays_.volume.samples();
    const int axis = rays_.fast_axis;
    const float* in_place = input_.on_device() == nullptr ? input_.image().floats() : nullptr;
    float* out_place = output_.on_host();
    const PageBuffer read(in_place != nullptr ? 0 : inputs), written(out_place != nullptr ? 0 : outputs),
        turned(axis == 1 ? 0 : voxels);
    Limits limits = context.limits;
    const int64_t copy_bytes = read.bytes() + written.bytes() + turned.bytes();
    require_within(limits, {copy_bytes, 0}, "the working copies of a volume and its projections");
    limits.memory.host -= copy_bytes;
    const ct::Projector projector = rays_.on(context.backend, limits, axis);
    if (projector.shrank_to_fit_device()) context.monitor.shrank_to_fit_device();

    for (int64_t unit = units.begin; unit < units.end; ++unit) {
      if (in_place == nullptr) input_.read_volume(unit, {read.data(), static_cast<size_t>(inputs)});
      const std::span<const float> in(in_place != nullptr ? in_place + unit * inputs : read.data(), inputs);
      const std::span out(out_place != nullptr ? out_place + unit * outputs : written.data(), outputs);
      const std::span ordered(turned.data(), voxels);
      if (is_transposed_) {
        projector.backproject(rays_.views(), in, axis == 1 ? out : ordered);
        if (axis != 1) ct::copy_to_second_axis(projector.volume().size, axis, ordered.data(), out.data());
      } else {
        if (axis != 1) ct::copy_to_second_axis(rays_.volume.size, axis, in.data(), ordered.data());
        projector.project(rays_.views(), axis == 1 ? in : ordered, out);
      }
      const int64_t planes = output_.grid().size[2];
      if (out_place == nullptr) output_.write_planes({unit * planes, (unit + 1) * planes}, out);
      context.monitor.advance(1);
      context.monitor.finished({unit, unit + 1});
    }
  }

 private:
  const Rays& rays_;
  bool is_transposed_;
  const ImageSource& input_;
  OutputSink& output_;
};

/// The tables of the rays on one card, which stay there from call to call.
class ResidentRays {
 public:
  /// The card's mutex must be held, here and in apply().
  ResidentRays(std::shared_ptr<SharedCard> card, const Rays& rays, int axis)
      : card_(std::move(card)),
        axis_(axis),
        projector_(rays.on(card_->backend(), {}, axis)),
        pair_(projector_.on_device()) {}
  ResidentRays(const ResidentRays&) = delete;
  ResidentRays& operator=(const ResidentRays&) = delete;
  ~ResidentRays() {
    release_on(*card_, [this] { pair_.reset(); });
  }

  /// Queues the work. `turned` has room for a volume, unless the axes need no exchange.
  void apply(const Rays& rays, bool is_transposed, const float* in, float* turned, float* out) const {
    Loops& loops = card_->backend().loops(is_transposed ? "backproject" : "project");
    const int64_t voxels = rays.volume.samples();
    if (!is_transposed) {
      if (axis_ != 1) loops.for_each(voxels, ct::to_second_axis(rays.volume.size, axis_, in, turned));
      return pair_->project(rays.views(), axis_ == 1 ? in : turned, out);
    }
    loops.for_each(voxels, Fill{0, axis_ == 1 ? out : turned});
    pair_->add_transpose(rays.views(), in, axis_ == 1 ? out : turned);
    if (axis_ != 1) loops.for_each(voxels, ct::to_second_axis(projector_.volume().size, axis_, turned, out));
  }

 private:
  std::shared_ptr<SharedCard> card_;
  int axis_;
  ct::Projector projector_;
  std::unique_ptr<DeviceProjector> pair_;
};

struct Projector::Values {
  Rays rays;
  /// By card and axis. The mutex guards only the map.
  mutable std::map<std::pair<int, int>, std::optional<ResidentRays>> resident;
  mutable std::mutex mutex;

  std::pair<const ImageSource&, OutputSink&> open(Call& call, bool is_transposed, const Image& input,
                                                  const Output& output) const;
  void apply_on_card(Call& call, bool is_transposed, const Image& input, const Output& output,
                     const Hidden::ValuesOf<RunOptions>& options, RunLog& log) const;
  Report apply(bool is_transposed, const Image& input, const Output& output, const RunOptions& run) const;
};

std::pair<const ImageSource&, OutputSink&> Projector::Values::open(Call& call, bool is_transposed, const Image& input,
                                                                   const Output& output) const {
  const ImageSource& source = call.source(input, "the input");
  require_size(source, (is_transposed ? rays.detector : rays.volume).size,
               is_transposed ? "the geometry has" : "the grid has");
  OutputSink& sink = call.sink(output);
  sink.set_layout(is_transposed ? rays.volume : rays.detector, source.volumes());
  sink.take_any_values();
  return {source, sink};
}

void Projector::Values::apply_on_card(Call& call, bool is_transposed, const Image& input, const Output& output,
                                      const Hidden::ValuesOf<RunOptions>& options, RunLog& log) const {
  call.only_queues = true;
  const auto [source, sink] = open(call, is_transposed, input, output);
  check_apart(memory_of(source.image()), std::as_bytes(sink.output().samples));
  SharedCard& card = *call.card();
  const std::scoped_lock card_lock(card.mutex());
  const int64_t voxels = rays.volume.samples();
  const bool may_turn = rays.fast_axis != 1 && 4 * voxels <= options.gpu_memory.value_or(INT64_MAX);
  float* turned = may_turn ? card.scratch(voxels) : nullptr;
  if (rays.fast_axis != 1 && turned == nullptr) {
    log.fell_back(
        {{FaultKind::out_of_memory, "planning",
          fmt::format("the GPU has no room for a working copy of the volume, of {}", format_bytes(4 * voxels)),
          "Freeing that much would speed things up"},
         card.label(),
         Reaction::smaller_pieces});
  }
  const int axis = turned != nullptr ? rays.fast_axis : 1;
  std::unique_lock map_lock(mutex);
  std::optional<ResidentRays>& kept = resident[{card.index(), axis}];
  map_lock.unlock();
  if (!kept) kept.emplace(call.card(), rays, axis);
  log.begin(source.volumes(), {});
  log.work_on({"cuda", card.label()});
  for (int64_t unit = 0; unit < source.volumes(); ++unit)
    kept->apply(rays, is_transposed, source.on_device() + unit * source.grid().samples(), turned,
                sink.on_device() + unit * sink.grid().samples());
  options.waits ? card.memory().wait() : card.memory().work_before(options.stream);
  log.finished({0, source.volumes()});
}

Report Projector::Values::apply(bool is_transposed, const Image& input, const Output& output,
                                const RunOptions& run) const {
  const auto& options = Hidden::values_of(run);
  if (Hidden::values_of(input).device && Hidden::values_of(output).device &&
      options.backend.kind != BackendChoice::Kind::cpu) {
    return supervise(run, 1, [&](RunLog& log) {
      Call call("project", options, log);
      apply_on_card(call, is_transposed, input, output, options, log);
    });
  }
  // Saving a projection would take longer than computing it again.
  const RunOptions plain = Hidden::changed(run, [](auto& values) { values.checkpoints.clear(); });
  return call("project", plain, [&](Call& call) -> Operation& {
    const auto [source, sink] = open(call, is_transposed, input, output);
    return call.keep<ApplyProjector>(rays, is_transposed, source, sink);
  });
}

Projector::Projector(const Geometry& geometry, const Grid& grid, ProjectorModel model) {
  const auto& given = Hidden::values_of(geometry);
  auto values = std::make_shared<Values>();
  Rays& rays = values->rays;
  rays = {given.geometry, given.detector, checked_grid(grid, "the volume")};
  if (given.position) rays.volume = rotated(rays.volume, ct::patient_to_gantry(*given.position));
  if (model == ProjectorModel::footprint) rays.choice = {ct::RaySum::footprint, ct::Backprojection::footprint};
  rays.fast_axis = ct::axis_along_columns(rays.geometry, rays.detector, rays.volume);
  values_ = std::move(values);
}

Report Projector::project(const Image& volumes, const Output& projections, const RunOptions& run) const {
  return Hidden::values_of(*this).apply(false, volumes, projections, run);
}

Report Projector::backproject(const Image& projections, const Output& volumes, const RunOptions& run) const {
  return Hidden::values_of(*this).apply(true, projections, volumes, run);
}

}  // namespace twinvox::v1
