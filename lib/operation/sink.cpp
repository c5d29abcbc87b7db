#include "operation/sink.h"

#include "backend/require_within.h"
#include "core/finite.h"
#include "core/page_buffer.h"
#include "core/parallel.h"
#include "operation/operation.h"

namespace twinvox {

void Sink::set_layout(const Grid& grid, int64_t /*volumes*/) {
  check_grid(grid, "the output " + name());
  grid_ = grid;
}

void Sink::write_planes(Range planes, std::span<const float> samples) const {
  const std::vector<Range> blocks = split({0, std::ssize(samples)}, mebibyte / 2);
  parallel_for(std::ssize(blocks), [&](int64_t block) {
    write(planes_of(grid_.size, planes), blocks[block].begin,
          samples.subspan(blocks[block].begin, blocks[block].size()));
  });
}

void ArraySink::set_layout(const Grid& grid, int64_t volumes) {
  Sink::set_layout(grid, volumes);
  if (std::ssize(samples_) == volumes * grid.samples()) return;
  throw InputError("the output array has {} elements, and the result {}", samples_.size(), volumes * grid.samples());
}

void ArraySink::write(const Box& box, int64_t offset, std::span<const float> samples) const {
  require_no_overflow(samples, "the result");
  copy_into_box(samples, box, offset, grid().size, samples_);
}

void require_no_overflow(std::span<const float> samples, const std::string& name) {
  if (all_finite(samples)) return;
  throw InputError("the values of {} overflow float32; check the scale of the input and the units of the geometry",
                   name);
}

void compute_planes(const Sink& sink, Range planes, const Context& context,
                    const std::function<void(Range, std::span<float>)>& fill) {
  constexpr int64_t table_bytes = 256;                  // For a plane's weights or rays.
  constexpr int64_t most_piece_bytes = 128 * mebibyte;  // Bounds the memory, and the work that a failure loses.
  constexpr int64_t frequent_pieces = 8;
  const auto& [backend, limits, monitor, store, partners] = context;
  const Size3& size = sink.grid().size;
  const int64_t plane_samples = size[0] * size[1], plane_bytes = 8 * plane_samples + table_bytes;
  require_within(limits, {plane_bytes, backend.is_gpu() ? plane_bytes : 0}, "the values of one plane");
  int64_t step = std::clamp<int64_t>(std::min(most_piece_bytes, limits.memory.host) / plane_bytes, 1, planes.size());
  if (limits.frequent_checkpoints) step = std::min(step, divide_up(size[2], frequent_pieces));
  if (backend.is_gpu() && step * plane_bytes > limits.memory.device) {
    step = limits.memory.device / plane_bytes;
    monitor.shrank_to_fit_device();
  }
  const PageBuffer buffer(step * plane_samples);
  for (const Range part : split(planes, step)) {
    const std::span samples(buffer.data(), part.size() * plane_samples);
    fill(part, samples);
    const HostStage stage(monitor, "write");
    sink.write_planes(part, samples);
    monitor.advance(static_cast<double>(part.size()));
    monitor.finished(part);
  }
}

}  // namespace twinvox
