#include "jobs/image_job.h"

#include "backend/require_within.h"
#include "core/page_buffer.h"
#include "core/parallel.h"
#include "io/image/stored_image.h"

namespace twinvox {

void ImageJob::declare_output(const ImageOutput& output, const Grid& grid, double relative_l2) {
  check_grid(grid, "the output " + output.path.string());
  if (!output.like.empty()) {
    const StoredImage like = require_image(output.like);
    check_placement(like, outline_.findings);
    outline_.inputs.insert(outline_.inputs.end(), {output.like, like.data_file});
  }
  output_ = output;
  grid_ = grid;
  declare_image(output.path);
  outline_.outputs.front().tolerance = {.relative_l2 = relative_l2};
  if (!output.preview) return;
  check_preview_name(output.preview->path);
  outline_.outputs.push_back({output.preview->path});
}

void ImageJob::declare_further_output(const Path& path) {
  further_.push_back(path);
  declare_image(path);
}

void ImageJob::declare_image(const Path& path) {
  const ImageWriter image(path, grid_);
  for (const Path& file : image.files()) outline_.outputs.push_back({file});
  outline_.disk += image.disk();
}

bool ImageJob::can_resume(const Workspace& workspace, const RangeSet& /*finished*/) const {
  const Grid grid = grid_in(workspace);
  const auto is_reserved = [&](const Path& path) { return ImageWriter(workspace.staged(path), grid).is_reserved(); };
  return is_reserved(output_.path) && std::ranges::all_of(further_, is_reserved);
}

uint32_t ImageJob::checksum(const Workspace& workspace, Range units) const {
  return checksum_of_planes(workspace, units, 2);
}

uint32_t ImageJob::checksum_of_planes(const Workspace& workspace, Range planes, int axis, const Path& further,
                                      uint32_t so_far) const {
  const Grid grid = grid_in(workspace);
  return ImageWriter(workspace.staged(further.empty() ? output_.path : further), grid)
      .checksum(planes_of(grid.size, planes, axis), so_far);
}

void ImageJob::prepare(const Workspace& workspace, const Limits& /*limits*/, Monitor& monitor) {
  check_inputs(workspace, monitor);
  study_inputs(workspace, monitor);
  writer(workspace).reserve();
  for (const Path& path : further_) ImageWriter(workspace.staged(path), grid_).reserve();
}

void ImageJob::finish(const Workspace& workspace, Monitor& monitor) {
  const HostStage stage(monitor, "write");
  const ImageWriter image = writer(workspace);
  const SampleReader read = [&](std::span<const int64_t> offsets) { return image.read(offsets); };
  if (output_.preview) {
    write_preview({workspace.staged(output_.preview->path), output_.preview->window}, grid_,
                  {grid_.size[0] / 2, grid_.size[1] / 2, grid_.size[2] / 2}, read);
  }
  describe(read, workspace);
  image.finish();
  for (const Path& path : further_) ImageWriter(workspace.staged(path), grid_).finish();
}

void ImageJob::compute_planes(Backend& backend, Range planes, const Workspace& workspace, const Limits& limits,
                              Monitor& monitor, const std::function<void(Range, std::span<float>)>& fill) const {
  // A plane may take as much again for its input, and a little for its weights or rays.
  const int64_t plane_samples = grid_.size[0] * grid_.size[1], plane_bytes = 8 * plane_samples + 256;
  require_within(limits, {plane_bytes, backend.is_gpu() ? plane_bytes : 0}, "the values of one plane");
  int64_t step = std::clamp<int64_t>(std::min(128 * mebibyte, limits.memory.host) / plane_bytes, 1, planes.size());
  if (limits.frequent_checkpoints) step = std::min(step, divide_up(grid_.size[2], 8));
  if (backend.is_gpu() && step * plane_bytes > limits.memory.device) {
    step = limits.memory.device / plane_bytes;
    monitor.shrank_to_fit_device();
  }
  const ImageWriter image = writer(workspace);
  const PageBuffer buffer(step * plane_samples);
  for (const Range part : split(planes, step)) {
    const std::span samples(buffer.data(), part.size() * plane_samples);
    fill(part, samples);
    const HostStage stage(monitor, "write");
    const std::vector<Range> blocks = split({0, std::ssize(samples)}, mebibyte / 2);
    parallel_for(std::ssize(blocks), [&](int64_t block) {
      image.write(planes_of(grid_.size, part), blocks[block].begin,
                  samples.subspan(blocks[block].begin, blocks[block].size()));
    });
    monitor.advance(static_cast<double>(part.size()));
    monitor.finished(part);
  }
}

}  // namespace twinvox
