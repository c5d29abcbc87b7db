#include "registration/resample/fields.h"

#include "core/parallel.h"

namespace twinvox::registration {
namespace {

/// For each voxel of a row of a field: where the step to each neighbour leads, in mm. At a face the step to the other
/// side stands in.
class RowSteps {
 public:
  explicit RowSteps(const DisplacementField& field)
      : grid_(field.grid()), shifts_(field.shifts().data()), width_(grid_.size[0]), steps_(18 * width_) {}

  void load(int64_t y, int64_t z) {
    const Int3 size = as_int3(grid_.size), start{0, static_cast<int>(y), static_cast<int>(z)};
    for (int part = 0; part < 18; ++part) {
      const int axis = part / 6, side = part / 3 % 2, component = part % 3;
      const float* row = shifts_ + component * size.product() + offset_of(start, size);
      const auto unmoved = static_cast<float>(grid_.step(axis)[component]);
      const int64_t stride = size[axis] > 1 ? stride_of(axis, size) : 0;
      // The earlier of the two voxels, from this one.
      const auto earlier = [&](int at) { return (clamped(at - side, 0, std::max(0, size[axis] - 2)) - at) * stride; };
      float* out = &steps_[part * width_];
      const int64_t rim = axis == 0 ? 1 : 0, usual = earlier(axis == 0 ? 1 : start[axis]);
      for (int64_t x = rim; x < width_ - rim; ++x) out[x] = unmoved + (row[x + usual + stride] - row[x + usual]);
      if (axis > 0) continue;
      for (const int x : {0, size.x - 1}) out[x] = unmoved + (row[x + earlier(x) + stride] - row[x + earlier(x)]);
    }
  }

  /// `side` is 0 for the neighbour ahead, and 1 for the one behind.
  TWINVOX_HOST_DEVICE Float3 at(int64_t x, int axis, int side) const {
    const float* first = &steps_[(6 * axis + 3 * side) * width_ + x];
    return {first[0], first[width_], first[2 * width_]};
  }

 private:
  const Grid& grid_;
  const float* shifts_;
  int64_t width_;
  std::vector<float> steps_;
};

/// Calls `visit(steps, offset of the row)` on all threads.
template <typename Visit>
void each_row(const DisplacementField& field, Visit visit) {
  const Size3& size = field.grid().size;
  field.shifts();
  parallel_for(size[2], [&](int64_t z) {
    RowSteps steps(field);
    for (int64_t y = 0; y < size[1]; ++y) {
      steps.load(y, z);
      visit(steps, (z * size[1] + y) * size[0]);
    }
  });
}

}  // namespace

DisplacementField field_of(const Warp& warp, const Grid& grid, const Context& context) {
  const Samples shifts(3 * grid.samples());
  const int64_t plane = grid.size[0] * grid.size[1];
  Loops& loops = context.backend.loops("following a field");
  warp_planes(warp, grid, {0, grid.size[2]}, loops, context.limits, context.monitor,
              [&](Range slab, const Buffer<Vec3>& positions) {
                const Grid part = part_of(grid, planes_of(grid.size, slab));
                for (int axis = 0; axis < 3; ++axis) {
                  const auto values = shifts.all().subspan(axis * grid.samples() + slab.begin * plane, part.samples());
                  const Buffer<float> result = Buffer<float>::for_result(loops, values);
                  const Linear start{part.steps().rows[axis], part.origin[axis]};
                  loops.for_each(as_int3(part.size), MeasureShifts{positions.data(), axis, start, result.data()});
                  result.download(values);
                }
              });
  return {grid, shifts};
}

Samples jacobian_of(const DisplacementField& field) {
  const Samples determinants(field.grid().samples());
  const auto scale = static_cast<float>(1 / (8 * determinant(field.grid().steps())));
  each_row(field, [=, width = field.grid().size[0], out = determinants.data()](const RowSteps& steps, int64_t offset) {
    for (int64_t x = 0; x < width; ++x) {
      const auto both = [&](int axis) { return steps.at(x, axis, 0) + steps.at(x, axis, 1); };
      out[offset + x] = scale * dot(both(0), cross(both(1), both(2)));
    }
  });
  return determinants;
}

int64_t count_folds(const DisplacementField& field, double usual) {
  constexpr float least_share = 0.01F;
  const auto scale = static_cast<float>(1 / (usual * determinant(field.grid().steps())));
  std::atomic<int64_t> folds = 0;
  each_row(field, [&folds, scale, width = field.grid().size[0]](const RowSteps& steps, int64_t /*offset*/) {
    int count = 0;
    for (int64_t x = 0; x < width; ++x) {
      int is_folded = 0;
      TWINVOX_UNROLL
      for (int sides = 0; sides < 8; ++sides) {
        const Float3 normal = cross(steps.at(x, 1, sides / 2 % 2), steps.at(x, 2, sides / 4));
        is_folded |= static_cast<int>(!(scale * dot(steps.at(x, 0, sides % 2), normal) > least_share));
      }
      count += is_folded;
    }
    if (count > 0) folds += count;
  });
  return folds;
}

void write_field(const DisplacementField& field, const Sink& sink) {
  const Size3& size = field.grid().size;
  const std::span<const float> shifts = field.shifts();
  if (!sink.interleaves_volumes()) return sink.write_planes({0, 3 * size[2]}, shifts);
  const int64_t plane = size[0] * size[1], voxels = plane * size[2];
  parallel_for(size[2], [&](int64_t z) {
    std::vector<float> vectors(3 * plane);
    for (int64_t at = 0; at < 3 * plane; ++at) vectors[at] = shifts[at % 3 * voxels + z * plane + at / 3];
    sink.write(planes_of(size, {3 * z, 3 * z + 3}), 0, vectors);
  });
}

SampleWarp::SampleWarp(Warp warp, const Grid& grid, bool wants_jacobian, Sink& output, Findings& /*findings*/)
    : warp_(std::move(warp)), wants_jacobian_(wants_jacobian), output_(output) {
  output.set_layout(grid, wants_jacobian ? 1 : 3);
  outline_ = {.least_host_bytes = 16 * grid.samples() + warp_.bytes() + warping_memory(warp_, grid.size, false).host,
              .held_in_memory = "the fields"};
}

void SampleWarp::compute(Range units, const Context& context) {
  const DisplacementField field = field_of(warp_, output_.grid(), context);
  const HostStage stage(context.monitor, "write");
  wants_jacobian_ ? output_.write_planes({0, field.grid().size[2]}, jacobian_of(field).all())
                  : write_field(field, output_);
  context.monitor.advance(1);
  context.monitor.finished(units);
}

Box SampleWarp::written_by(Range /*units*/, const Sink& sink) const {
  return planes_of(sink.grid().size, {0, (wants_jacobian_ ? 1 : 3) * sink.grid().size[2]});
}

}  // namespace twinvox::registration
