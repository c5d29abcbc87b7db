// How Iterative fills a solver's vectors.

#include "backend/require_within.h"
#include "core/parallel.h"
#include "ct/iterative/iterative.h"
#include "ct/iterative/start_volume.h"

namespace twinvox::ct {

VectorMemory Iterative::memory_for(const SolverProblem& problem, const Context& context) const {
  const int64_t pixels = problem.pixels(), voxels = problem.voxels(), columns = pixels / problem.scan.stack[1];
  const int64_t weights = columns + (has_pixel_weights() ? pixels : 0) + (images_.penalty_weights ? voxels : 0) +
                          (images_.mask ? voxels : 0);
  require_within(context.limits, {rays_.bytes(), 0}, "the clip images");
  Context rest = context;
  rest.limits.memory.host -= rays_.bytes();
  return {pixels + weights + problem.state_size() + problem.scratch_size(), 4 * voxels,
          rest,  // The projector copies the volume.
          solved_->has_margins() ? "the volume, its margins (see --overhang), the views and their working copies"
                                 : "the volume, the views and their working copies"};
}

// A ray that grazes the last slice would have to explain all of its integral by a part of that slice, and the error
// would alternate inwards from there. MBIR drops such rays, since its prior settles what they leave open.
void Iterative::fit_rays_to_voxels(int64_t view, std::span<float> pixels, std::span<float> weights) const {
  constexpr float whole = 0.999F;
  const ViewRays rays = rays_of(geometry(), view, scan_.grid());
  const Size3& size = scan_.grid().size;
  for (int64_t row = 0, at = 0; row < size[1]; ++row) {
    for (int64_t column = 0; column < size[0]; ++column, ++at) {
      const float share = solved_->share_of(rays.through(static_cast<double>(column), static_cast<double>(row)));
      if (!settings_.mbir) pixels[at] *= share;
      if (settings_.mbir && share < whole) weights[at] = 0;
    }
  }
}

void Iterative::read_inputs(const Store& store, std::span<const int64_t> order, VectorMemory& memory,
                            SolverProblem& problem) {
  const std::span<float> measured = memory.take(problem.pixels());
  const std::span<float> columns = memory.take(problem.scan.stack[0] * problem.scan.stack[2]);
  const std::span<float> pixel_weights = memory.take(has_pixel_weights() ? problem.pixels() : 0);
  const Source& source = scan_.views(store);
  const Size3& size = source.grid().size;
  parallel_for(size[2], [&](int64_t place) {
    const auto own = [&](std::span<float> stack) {
      const int64_t count = std::ssize(stack) / size[2];
      return stack.subspan(place * count, count);
    };
    const std::span<float> pixels = own(measured), weights = own(pixel_weights), of_columns = own(columns);
    source.read(order[place], {0, size[1]}, pixels);
    for (const std::span<float> factors : {weights, of_columns}) std::ranges::fill(factors, 1.0F);
    if (images_.pixel_weights) images_.pixel_weights->read(order[place], {0, size[1]}, weights);
    if (redundancy_) redundancy_->weigh(order[place], {0, size[1]}, of_columns, weights);
    if (settings_.mbir) {
      noise_.weigh(pixels, size[0], weights);
      for (int64_t row = 0; row < size[1]; ++row)
        for (int64_t column = 0; column < size[0]; ++column) weights[row * size[0] + column] *= of_columns[column];
    }
    if (settings_.mbir ? solved_->leaves_some_out() : solved_->cuts_object())
      fit_rays_to_voxels(order[place], pixels, weights);
  });
  const auto read = [&](const Source* image) -> std::span<const float> {
    if (image == nullptr) return {};
    const std::span<float> voxels = memory.take(problem.voxels());
    solved_->read(*image, voxels);
    return voxels;
  };
  problem.measured = measured;
  if (!settings_.mbir && std::ranges::any_of(columns, [](float weight) { return weight != 1; }))
    problem.column_weights = columns;
  problem.pixel_weights = pixel_weights;
  problem.penalty_weights = read(images_.penalty_weights);
  problem.mask = read(images_.mask);
}

void Iterative::set_start(std::span<float> volume, const Context& context) {
  if (images_.start) {
    const HostStage stage(context.monitor, "read");
    return solved_->read(*images_.start, volume);
  }
  if (!settings_.mbir) return;
  const Stopwatch clock;
  const bool is_filtered =
      scan_.turns_about_axis() &&
      start_from_fdk(geometry(), scan_.views(context.store), solved_->grid(), extent_->is_truncated(), context, volume);
  context.monitor.add_seconds("start", clock.seconds());
  context.monitor.note(is_filtered ? "Start: filtered backprojection"
                                   : "Start: zeros, since 'twinvox fdk' does not take this scan");
}

}  // namespace twinvox::ct
