#include "ct/projector/projection_parts.h"

#include <utility>

#include "core/affine.h"
#include "core/interval.h"
#include "core/parallel.h"
#include "maths/shadow_finder.h"

namespace twinvox::ct {
namespace {

/// The rows whose rays or beams may touch a volume. The shadows of its edges bound them.
Range rows_that_see(const Projection& part, const ViewRays& view) {
  constexpr double voxel_reach = 1.5, row_reach = 2;  // Of a sheared footprint, which is more than Joseph's.
  const Range all{0, part.stack[1]};
  const ShadowFinder finder = finder_of(view);
  if (!is_one_to_one(view, part.stack)) return all;
  const Mat3 to_world = inverse(part.frame.to_index);
  const Vec3 low{-voxel_reach, -voxel_reach, -voxel_reach};
  const Vec3 high = to_vector({part.frame.size[0] - 1, part.frame.size[1] - 1, part.frame.size[2] - 1}) - low;
  // On a cylinder the shadows are curves, which bulge between two points by less than those are apart.
  const int pieces = view.cylinder.radius == 0 ? 0 : 32;
  Interval shadow;
  bool is_in_front = true;
  const auto row_of = [&](const Vec3& index) {
    const ShadowFinder::Place place = finder.place_of(view, part.frame.origin + to_world * index);
    is_in_front = is_in_front && place.magnification > 0 && std::isfinite(place.index[1]);
    return place.index[1];
  };
  each_corner(low, high, [&](const Vec3& corner) {
    const double own = row_of(corner);
    shadow.add(own);
    for (int axis = 0; axis < 3; ++axis) {
      double before = own;
      Vec3 point = corner;
      for (int piece = 0; piece < pieces && corner[axis] == low[axis]; ++piece) {
        point[axis] += (high[axis] - low[axis]) / pieces;
        const double row = row_of(point), apart = std::abs(row - std::exchange(before, row));
        shadow.add(row - apart), shadow.add(row + apart);
      }
    }
  });
  if (!is_in_front) return all;
  const IndicesNear near((shadow.low + shadow.high) / 2, shadow.length() / 2 + row_reach, all.end);
  return {near.first, near.end};
}

/// Runs of floats that lie apart in a vector, and side by side in a part.
struct Runs {
  /// Calls `visit(in the vector, in the piece, count)` on several threads, for a piece of the part.
  template <typename Visit>
  void each(int64_t first, int64_t count, const Visit& visit) const {
    constexpr int64_t task_floats = 1 << 16;
    parallel_for(divide_up(count, task_floats), [&](int64_t task) {
      const int64_t end = first + std::min(count, (task + 1) * task_floats);
      for (int64_t at = first + task * task_floats; at < end;) {
        const int64_t within = at % length, taken = std::min(length - within, end - at);
        visit(starts[at / length] + within, at - first, taken);
        at += taken;
      }
    });
  }

  void clear(std::span<float> vector) const {
    each(0, length * std::ssize(starts),
         [&](int64_t whole, int64_t /*own*/, int64_t count) { std::fill_n(&vector[whole], count, 0.0F); });
  }

  int64_t length;
  std::vector<int64_t> starts{};
};

}  // namespace

ProjectionParts::ProjectionParts(const Projection& scan, const PartCost& cost, int64_t bytes)
    : cost_(cost),
      bytes_(bytes - cost.fixed),
      slice_voxels_(scan.frame.size[0] * scan.frame.size[2]),
      columns_(scan.stack[0]),
      slab_slices_(scan.frame.size[1]),
      is_whole_(views_beside(slab_slices_, scan.stack[1]) >= scan.stack[2]) {
  if (is_whole_) return;
  // Each batch of views passes over all of a slab, so the views get a quarter of the memory at least.
  const int64_t for_views = std::max(cost.pixel * columns_ * scan.stack[1], bytes_ / 4);
  slab_slices_ = std::max<int64_t>((bytes_ - for_views) / (cost.voxel * slice_voxels_), 1);
}

int64_t ProjectionParts::views_beside(int64_t slices, int64_t rows) const {
  return (bytes_ - cost_.voxel * slice_voxels_ * slices) / (cost_.pixel * columns_ * rows);
}

void ProjectionParts::apply(const Projection& task, Range slices, const Stream& stream) const {
  if (slices.empty() || task.views.empty()) return;
  if (!task.transposed) Runs{std::ssize(task.output), {0}}.clear(task.output);
  for (const Range slab : split(slices, divide_up(slices.size(), divide_up(slices.size(), slab_slices_))))
    apply_to_slab(task, slab, stream);
}

void ProjectionParts::apply_to_slab(const Projection& task, Range slices, const Stream& stream) const {
  StreamedProjection slab{task};
  Projection& part = slab.scan;
  part.frame.origin = task.frame.origin + inverse(task.frame.to_index) * to_vector({0, slices.begin, 0});
  part.frame.size[1] = slices.size();
  Runs voxels{task.frame.size[0] * slices.size()};
  for (int64_t z = 0; z < task.frame.size[2]; ++z)
    voxels.starts.push_back((z * task.frame.size[1] + slices.begin) * task.frame.size[0]);

  // The bands of a stack have one height, but each starts where its view needs.
  std::vector<Range> rows_seen(task.stack[2]);
  parallel_for(task.stack[2], [&](int64_t view) { rows_seen[view] = rows_that_see(part, task.views[view]); });
  const int64_t rows = task.stack[1], height = std::ranges::max(rows_seen, {}, &Range::size).size();
  if (height <= 0) return task.transposed ? voxels.clear(task.output) : void();
  Runs pixels{columns_ * height};
  std::vector<ViewRays> views;
  for (int64_t view = 0; view < task.stack[2]; ++view) {
    if (rows_seen[view].empty()) continue;
    const int64_t first_row = std::min(rows_seen[view].begin, rows - height);
    ViewRays& moved = views.emplace_back(task.views[view]);
    moved.first_pixel = moved.first_pixel + static_cast<double>(first_row) * moved.row_step;
    pixels.starts.push_back((view * rows + first_row) * columns_);
  }
  part.views = views;
  part.stack = {columns_, height, std::ssize(views)};

  const int64_t most_views = std::min(views_beside(slices.size(), height), StreamedProjection::most_batch_views);
  slab.batch_views = divide_up(part.stack[2], divide_up(part.stack[2], most_views));
  slab.read = [&](int64_t first, std::span<float> piece) {
    (task.transposed ? pixels : voxels).each(first, std::ssize(piece), [&](int64_t whole, int64_t own, int64_t count) {
      std::copy_n(&task.input[whole], count, &piece[own]);
    });
  };
  slab.write = [&](int64_t first, std::span<const float> piece) {
    (task.transposed ? voxels : pixels).each(first, std::ssize(piece), [&](int64_t whole, int64_t own, int64_t count) {
      float* output = &task.output[whole];
      if (task.transposed) {
        std::copy_n(&piece[own], count, output);
      } else {
        std::transform(output, output + count, &piece[own], output, std::plus());
      }
    });
  };
  stream(std::move(slab));
}

void apply_to_copies(const StreamedProjection& task, const std::function<void(const Projection&)>& apply) {
  const Projection& scan = task.scan;
  const int64_t view_pixels = scan.stack[0] * scan.stack[1];
  std::vector<float> voxels(scan.voxels()), pixels;
  if (!scan.transposed) task.read(0, voxels);
  for (const Range views : split({0, scan.stack[2]}, task.batch_views)) {
    pixels.resize(views.size() * view_pixels);
    Projection batch = scan.of_views(views);
    batch.input = scan.transposed ? pixels : voxels;
    batch.output = scan.transposed ? voxels : pixels;
    if (scan.transposed) task.read(views.begin * view_pixels, pixels);
    apply(batch);
    if (!scan.transposed) task.write(views.begin * view_pixels, pixels);
  }
  if (scan.transposed) task.write(0, voxels);
}

}  // namespace twinvox::ct
