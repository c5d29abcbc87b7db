#include "ct/projector/device_parts.h"

#include <utility>

#include "backend/require_within.h"
#include "core/affine.h"
#include "core/interval.h"
#include "core/parallel.h"
#include "ct/projector/footprint_projector.h"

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

/// Calls `visit(in the whole, in the part, count)` for each of `runs` runs of floats that a part holds side by side.
template <typename Start, typename Visit>
void each_run(int64_t runs, int64_t length, const Start& start_of, const Visit& visit) {
  parallel_for(runs, [&](int64_t run) { visit(start_of(run), run * length, length); });
}

}  // namespace

DeviceParts::DeviceParts(const Projection& scan, const DeviceCost& cost, const Limits& limits)
    : cost_(cost),
      bytes_(limits.memory.device),
      slice_voxels_(scan.frame.size[0] * scan.frame.size[2]),
      columns_(scan.stack[0]),
      slab_slices_(scan.frame.size[1]),
      is_whole_(views_beside(slab_slices_, scan.stack[1]) >= scan.stack[2]) {
  const int64_t slice_bytes = cost.voxel * slice_voxels_;
  const int64_t view_bytes = cost.view + cost.pixel * columns_ * scan.stack[1];
  require_within(limits, {0, slice_bytes + view_bytes}, "one slice of the volume and one view");
  if (is_whole_) return;
  // A slab crosses the bus with each batch of views, so those get a quarter of the memory at least.
  const int64_t most_slices = std::max<int64_t>((bytes_ - std::max(view_bytes, bytes_ / 4)) / slice_bytes, 1);
  slab_slices_ = divide_up(slab_slices_, divide_up(slab_slices_, most_slices));
}

int64_t DeviceParts::views_beside(int64_t slices, int64_t rows) const {
  return (bytes_ - cost_.voxel * slice_voxels_ * slices) / (cost_.view + cost_.pixel * columns_ * rows);
}

void DeviceParts::apply(const Projection& task, const Apply& apply) const {
  if (slab_slices_ < task.frame.size[1]) {
    if (!task.transposed) std::ranges::fill(task.output, 0.0F);
    for (const Range slices : split({0, task.frame.size[1]}, slab_slices_)) apply_to_slab(task, slices, apply);
    return;
  }
  const int64_t view_pixels = columns_ * task.stack[1];
  for (const Range views :
       split({0, task.stack[2]}, std::min(views_beside(slab_slices_, task.stack[1]), task.stack[2]))) {
    Projection part = task;
    part.views = task.views.subspan(views.begin, views.size());
    part.stack[2] = views.size();
    if (task.transposed) {
      part.input = task.input.subspan(views.begin * view_pixels, views.size() * view_pixels);
    } else {
      part.output = task.output.subspan(views.begin * view_pixels, views.size() * view_pixels);
    }
    apply(part);
  }
}

void DeviceParts::apply_to_slab(const Projection& task, Range slices, const Apply& apply) const {
  Projection part = task;
  part.frame.origin = task.frame.origin + inverse(task.frame.to_index) * to_vector({0, slices.begin, 0});
  part.frame.size[1] = slices.size();

  // The bands of a stack have one height, but each starts where its view needs.
  const int64_t rows = task.stack[1];
  std::vector<std::pair<int64_t, int64_t>> bands;  // The view and its first row.
  std::vector<Range> rows_seen(task.stack[2]);
  parallel_for(task.stack[2], [&](int64_t view) { rows_seen[view] = rows_that_see(part, task.views[view]); });
  int64_t height = 0;
  for (int64_t view = 0; view < task.stack[2]; ++view) {
    const Range seen = rows_seen[view];
    if (!seen.empty()) bands.emplace_back(view, seen.begin);
    height = std::max(height, seen.size());
  }
  if (bands.empty()) return;
  std::vector<ViewRays> views;
  for (auto& [view, first_row] : bands) {
    first_row = std::min(first_row, rows - height);
    ViewRays& moved = views.emplace_back(task.views[view]);
    moved.first_pixel = moved.first_pixel + static_cast<double>(first_row) * moved.row_step;
  }

  std::vector<float> voxels(slice_voxels_ * slices.size());
  const auto each_voxel_run = [&](const auto& visit) {
    const int64_t width = task.frame.size[0];
    const auto start_of = [&](int64_t z) { return (z * task.frame.size[1] + slices.begin) * width; };
    each_run(task.frame.size[2], width * slices.size(), start_of, visit);
  };
  // The host's copies of the slab and of a batch take no more than one of the volume would.
  const int64_t band_pixels = columns_ * height, spare = slice_voxels_ * task.frame.size[1] - std::ssize(voxels);
  const int64_t batch = std::clamp<int64_t>(spare / band_pixels, 1, views_beside(slices.size(), height));
  std::vector<float> pixels;
  std::vector<float>&input = task.transposed ? pixels : voxels, &output = task.transposed ? voxels : pixels;
  const auto read = [&](int64_t whole, int64_t own, int64_t count) {
    std::copy_n(&task.input[whole], count, &input[own]);
  };
  const auto add = [&](int64_t whole, int64_t own, int64_t count) {
    for (int64_t at = 0; at < count; ++at) task.output[whole + at] += output[own + at];
  };

  if (!task.transposed) each_voxel_run(read);
  for (const Range some : split({0, std::ssize(bands)}, batch)) {
    const auto start_of = [&](int64_t at) {
      const auto& [view, first_row] = bands[some.begin + at];
      return (view * rows + first_row) * columns_;
    };
    pixels.resize(some.size() * band_pixels);
    part.views = std::span(views).subspan(some.begin, some.size());
    part.stack = {columns_, height, some.size()};
    part.input = input;
    part.output = output;
    if (task.transposed) each_run(some.size(), band_pixels, start_of, read);
    apply(part);
    if (!task.transposed) each_run(some.size(), band_pixels, start_of, add);
  }
  if (task.transposed) each_voxel_run(add);
}

}  // namespace twinvox::ct
