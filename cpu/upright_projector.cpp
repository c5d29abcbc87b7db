#include "cpu/upright_projector.h"

#include "core/parallel.h"
#include "core/range.h"

// The rays of one detector column cross each plane between the same two lines of voxels. So those lines are blended
// once, as vectors, and each ray interpolates only along them.

namespace twinvox::cpu {
namespace {

bool is_upright(const Projection& task) {
  for (const ViewRays& view : task.views) {
    for (int64_t column = 0; column < task.stack[0]; ++column) {
      const VoxelRay low = voxel_ray(view, task.frame, column, 0),
                     high = voxel_ray(view, task.frame, column, task.stack[1]);
      const Vec3 shift = high.start - low.start, turn = high.span - low.span;
      const double sideways = std::abs(shift.x) + std::abs(shift.z) + std::abs(turn.x) + std::abs(turn.z);
      if (sideways > 1e-7 || main_axis(low.span) == 1 || main_axis(high.span) == 1) return false;
    }
  }
  return true;
}

/// Some slices of a volume, as lines along y with a frame of zeros around them in x and z.
class Lines {
 public:
  Lines(const VoxelFrame& frame, Range slices)
      : width_(frame.size[0]),
        height_(frame.size[1]),
        slices_(slices),
        values_((width_ + 2) * (frame.size[2] + 2) * slices.size()) {}

  Range slices() const { return slices_; }
  float* at(int64_t x, int64_t z) { return &values_[((z + 1) * (width_ + 2) + x + 1) * slices_.size()]; }

  /// Calls `visit(value, offset in the volume)` for the voxels at one z.
  template <typename Visit>
  void each_at(int64_t z, Visit visit) {
    for (int64_t y = slices_.begin; y < slices_.end; ++y) {
      for (int64_t x = 0; x < width_; ++x) visit(at(x, z)[y - slices_.begin], (z * height_ + y) * width_ + x);
    }
  }

 private:
  int64_t width_, height_;
  Range slices_;
  std::vector<float> values_;
};

/// Where a column's rays cross one plane.
struct Crossing {
  float *near, *far;
  float towards_far;
  Range rows;  ///< Those that pass within a voxel of the lines.
  int64_t start,
      pitch;  ///< Row r is at start + r × pitch, from two slices before the first. They have 32 bits of fraction.

  static float fraction_of(int64_t position) { return static_cast<float>(position & 0xffffffff) * 0x1p-32F; }
};

/// A line with two zeros at each end, so that a ray tests no bounds.
constexpr int64_t line_margin = 2;

template <typename Visit>
void each_crossing(const Projection& task, const ViewRays& view, int64_t column, Lines& lines, Visit visit) {
  const VoxelRay ray = voxel_ray(view, task.frame, column, 0), next = voxel_ray(view, task.frame, column, 1);
  const VoxelRay level{{ray.start.x, 0, ray.start.z}, {ray.span.x, 0, ray.span.z}};
  const RayCourse course = course_of(level, task.frame, 0, 1);
  const int side = course.along == 0 ? 1 : 0;
  const auto last_line = static_cast<double>(task.frame.size[2 - course.along] - 1),
             rows = static_cast<double>(task.stack[1]);
  const Range slices = lines.slices();
  for (int64_t plane = course.first; plane <= course.last; ++plane) {
    const double across = course.at_zero[side] + course.slope[side] * static_cast<double>(plane);
    const auto line = static_cast<int64_t>(std::clamp(across, -1.0, last_line) + 1) - 1;
    const double share = (static_cast<double>(plane) - ray.start[course.along]) / ray.span[course.along];
    const double height = ray.start.y + share * ray.span.y, pitch = next.start.y + share * next.span.y - height;
    const auto row_at = [&](int64_t slice) {
      return std::clamp((static_cast<double>(slice) - height) / (pitch == 0 ? 1e-30 : pitch), -1.0, rows);
    };
    const double one_end = row_at(slices.begin - 1), other_end = row_at(slices.end);
    const Range reached{static_cast<int64_t>(std::min(one_end, other_end) + 1),
                        static_cast<int64_t>(std::max(one_end, other_end) + 1)};
    const auto line_at = [&](int64_t index) {
      return course.along == 0 ? lines.at(plane, index) : lines.at(index, plane);
    };
    visit(Crossing{line_at(line), line_at(line + 1), static_cast<float>(across - static_cast<double>(line)),
                   intersection(reached, {0, task.stack[1]}),
                   static_cast<int64_t>(height * 0x1p32) + (line_margin - slices.begin) * (int64_t{1} << 32),
                   static_cast<int64_t>(pitch * 0x1p32)});
  }
}

float step_of(const Projection& task, const ViewRays& view, int64_t column, int64_t row) {
  const VoxelRay ray = voxel_ray(view, task.frame, column, row);
  return static_cast<float>(ray.length / std::abs(ray.span[main_axis(ray.span)]));
}

void sum_columns(const Projection& task) {
  const int64_t columns = task.stack[0], rows = task.stack[1], height = task.frame.size[1];
  Lines lines(task.frame, {0, height});
  parallel_for(task.frame.size[2],
               [&](int64_t z) { lines.each_at(z, [&](float& value, int64_t at) { value = task.input[at]; }); });
  parallel_for(task.stack[2] * columns, [&](int64_t index) {
    const int64_t view = index / columns, column = index % columns;
    std::vector<float> sums(rows), blend(height + 2 * line_margin);
    each_crossing(task, task.views[view], column, lines, [&](const Crossing crossing) {
      for (int64_t y = 0; y < height; ++y)
        blend[y + line_margin] = crossing.near[y] + crossing.towards_far * (crossing.far[y] - crossing.near[y]);
      int64_t at = crossing.start + crossing.rows.begin * crossing.pitch;
      for (int64_t row = crossing.rows.begin; row < crossing.rows.end; ++row, at += crossing.pitch) {
        const float* pair = &blend[at >> 32];
        sums[row] += pair[0] + Crossing::fraction_of(at) * (pair[1] - pair[0]);
      }
    });
    for (int64_t row = 0; row < rows; ++row) {
      task.output[(view * rows + row) * columns + column] = sums[row] * step_of(task, task.views[view], column, row);
    }
  });
}

/// Each thread owns a slab, so a voxel gets its terms in one order however many threads there are.
void spread_slab(const Projection& task, Range slices) {
  const int64_t columns = task.stack[0], rows = task.stack[1];
  Lines lines(task.frame, slices);
  // Kept apart, the shares of the slices below and above a ray do not wait on each other.
  std::vector<float> values(rows), below(slices.size() + 2 * line_margin), above(below.size());
  for (int64_t index = 0; index < task.stack[2] * columns; ++index) {
    const int64_t view = index / columns, column = index % columns;
    for (int64_t row = 0; row < rows; ++row) {
      values[row] = task.input[(view * rows + row) * columns + column] * step_of(task, task.views[view], column, row);
    }
    each_crossing(task, task.views[view], column, lines, [&](const Crossing crossing) {
      std::ranges::fill(below, 0.0F);
      std::ranges::fill(above, 0.0F);
      int64_t at = crossing.start + crossing.rows.begin * crossing.pitch;
      for (int64_t row = crossing.rows.begin; row < crossing.rows.end; ++row, at += crossing.pitch) {
        const float upper = Crossing::fraction_of(at) * values[row];
        below[at >> 32] += values[row] - upper;
        above[at >> 32] += upper;
      }
      for (int64_t y = 0; y < slices.size(); ++y) {
        const float value = below[y + line_margin] + above[y + line_margin - 1], far = crossing.towards_far * value;
        crossing.near[y] += value - far;
        crossing.far[y] += far;
      }
    });
  }
  for (int64_t z = 0; z < task.frame.size[2]; ++z)
    lines.each_at(z, [&](float value, int64_t at) { task.output[at] += value; });
}

}  // namespace

bool apply_upright(const Projection& task) {
  if (!is_upright(task)) return false;
  if (task.transposed) {
    const std::vector<Range> slabs = split({0, task.frame.size[1]}, divide_up(task.frame.size[1], thread_count()));
    parallel_for(std::ssize(slabs), [&](int64_t slab) { spread_slab(task, slabs[slab]); });
  } else {
    sum_columns(task);
  }
  return true;
}

}  // namespace twinvox::cpu
