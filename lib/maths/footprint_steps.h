#pragma once

#include "maths/footprint.h"
#include "maths/shadow_finder.h"

// The footprint projector and its transpose. Both gather, so their sums repeat.

namespace twinvox {

/// The views of a stack, and the volume that they see.
struct BeamStack {
  VoxelFrame frame;
  const ViewRays* views;
  int64_t columns, rows;

  TWINVOX_HOST_DEVICE Beam beam(int64_t pixel) const {
    const int64_t line = pixel / columns;
    return beam_of(beam_shape(views[line / rows], frame, pixel % columns, line % rows), frame);
  }
};

template <typename Value>
TWINVOX_HOST_DEVICE Value on_axis(int axis, Value x, Value y, Value z) {
  return axis == 0 ? x : axis == 1 ? y : z;
}

/// Projects the pixels from `first` on.
struct SumBeam {
  BeamStack stack;
  int64_t first;
  const float* voxels;
  float* pixels;

  TWINVOX_HOST_DEVICE void operator()(int64_t at) const {
    const Beam beam = stack.beam(first + at);
    const int64_t* size = stack.frame.size;
    const auto stride = [&](int axis) { return on_axis<int64_t>(axis, 1, size[0], size[0] * size[1]); };
    const int64_t count_a = on_axis(beam.a, size[0], size[1], size[2]), stride_a = stride(beam.a);
    const int64_t count_b = on_axis(beam.b(), size[0], size[1], size[2]), stride_b = stride(beam.b());
    double total = 0;
    for (int plane = beam.first; plane <= beam.last; ++plane) {
      const Footprint footprint = beam.on(static_cast<float>(plane));
      const IndicesNear lines(footprint.centre[1], footprint.reach(1), count_b);
      float sum = 0;
      for (int64_t j = lines.first; j < lines.end; ++j) {
        const float* line = voxels + plane * stride(beam.along) + j * stride_b;
        const IndicesNear near(footprint.centre_on(static_cast<float>(j)), footprint.reach(0), count_a);
        for (int64_t i = near.first; i < near.end; ++i)
          sum += footprint.area_in(static_cast<float>(i), static_cast<float>(j)) * line[i * stride_a];
      }
      total += sum / footprint.area();
    }
    pixels[first + at] = static_cast<float>(total * beam.step);
  }
};

/// Finds each pixel's beam for the transpose, with the pixel's value as a factor of its step.
struct LoadBeam {
  BeamStack stack;
  const float* pixels;
  Beam* beams;

  TWINVOX_HOST_DEVICE void operator()(int64_t at) const {
    Beam beam = stack.beam(at);
    beam.step *= pixels[at];
    beams[at] = beam;
  }
};

/// Adds what the beams of some views give to each voxel from `first` on.
struct GatherBeams {
  BeamStack stack;
  Mat3 to_world;  ///< The inverse of the frame's matrix.
  int64_t view_count;
  const ShadowFinder* finders;
  const Beam* beams;
  int64_t first;
  float* voxels;

  TWINVOX_HOST_DEVICE void operator()(int64_t at) const {
    const int64_t voxel = first + at, line = voxel / stack.frame.size[0];
    const int64_t depth = line / stack.frame.size[1];
    const auto x = static_cast<float>(voxel - line * stack.frame.size[0]);
    const auto y = static_cast<float>(line - depth * stack.frame.size[1]), z = static_cast<float>(depth);
    const Vec3 point = stack.frame.origin + to_world * Vec3{x, y, z};
    float sum = voxels[voxel];
    for (int64_t view = 0; view < view_count; ++view) {
      const ShadowFinder& finder = finders[view];
      const ShadowFinder::Place place = finder.place_of(stack.views[view], point);
      const double across = finder.reach[0] + finder.reach_per_magnification[0] * std::fabs(place.magnification);
      const double down = finder.reach[1] + finder.reach_per_magnification[1] * std::fabs(place.magnification);
      const double slack = finder.curvature * (across + down);
      const IndicesNear columns(place.index[0], across + slack * across, stack.columns);
      const IndicesNear rows(place.index[1], down + slack * down, stack.rows);
      float of_view = 0;
      for (int64_t row = rows.first; row < rows.end; ++row) {
        for (int64_t column = columns.first; column < columns.end; ++column) {
          const Beam& beam = beams[(view * stack.rows + row) * stack.columns + column];
          const float plane = on_axis(beam.along, x, y, z);
          if (plane < static_cast<float>(beam.first) || plane > static_cast<float>(beam.last)) continue;
          const Footprint footprint = beam.on(plane);
          of_view +=
              beam.step * footprint.area_in(on_axis(beam.a, x, y, z), on_axis(beam.b(), x, y, z)) / footprint.area();
        }
      }
      sum += of_view;
    }
    voxels[voxel] = sum;
  }
};

}  // namespace twinvox
