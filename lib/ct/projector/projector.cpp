#include "ct/projector/projector.h"

#include <algorithm>

#include "backend/cards.h"
#include "backend/require_within.h"
#include "core/parallel.h"
#include "ct/projector/footprint_projector.h"

namespace twinvox::ct {
namespace {

// The projectors that RTK has besides Joseph's pair. They run on the host.

/// Evenly spaced points of a ray, of which each stands for the stretch around it. Positions are voxel indices.
class RaySamples {
 public:
  RaySamples(const Projection& task, const ProjectorChoice& choice, int64_t first_view, int64_t pixel)
      : size_{task.frame.size[0], task.frame.size[1], task.frame.size[2]} {
    const int64_t line = pixel / task.stack[0], in_scan = first_view * task.stack[0] * task.stack[1] + pixel;
    ray_ = voxel_ray(task.views[line / task.stack[1]], task.frame, pixel % task.stack[0], line % task.stack[1]);
    if (!ray_.has_source) near_ = -HUGE_VAL;
    if (!choice.near_clip.empty()) near_ = std::clamp<double>(choice.near_clip[in_scan], 0, 1);
    if (!choice.far_clip.empty()) far_ = std::clamp<double>(choice.far_clip[in_scan], 0, 1);
    if (task.transposed ? choice.backward == Backprojection::ray_cast : choice.forward == RaySum::ray_cast) {
      pitch_ = choice.step / ray_.length;
    } else {
      const int along = main_axis(ray_.span);
      pitch_ = 1 / std::abs(ray_.span[along]);
      phase_ = -ray_.start[along] / ray_.span[along];
    }
  }

  /// Calls `visit(point, length)` for those within a voxel of some slices.
  template <typename Visit>
  void each(Range slices, Visit visit) const {
    const Interval inside = within_box(ray_.start, ray_.span, to_vector({-1, slices.begin - 1, -1}),
                                       to_vector({size_[0], slices.end, size_[2]}));
    const double from = std::max(inside.low, near_ - pitch_ / 2), to = std::min(inside.high, far_ + pitch_ / 2);
    if (!(from <= to)) return;
    const auto last = static_cast<int64_t>(std::floor((to - phase_) / pitch_));
    for (auto index = static_cast<int64_t>(std::ceil((from - phase_) / pitch_)); index <= last; ++index) {
      const double at = phase_ + static_cast<double>(index) * pitch_;
      const double stretch = std::min(at + pitch_ / 2, far_) - std::max(at - pitch_ / 2, near_);
      if (stretch > 0) visit(ray_.start + at * ray_.span, stretch * ray_.length);
    }
  }

  /// Calls `visit(offset, weight)` for those of the eight voxels around a point that lie in the slices.
  template <typename Visit>
  void around(const Vec3& point, Range slices, Visit visit) const {
    // Shifted to be positive, so that truncation rounds down.
    const auto below = [](double position) { return static_cast<int64_t>(position + 2) - 2; };
    const Size3 corner{below(point.x), below(point.y), below(point.z)};
    const Vec3 past = point - to_vector(corner);
    for (int64_t z = std::max<int64_t>(corner[2], 0); z < std::min(corner[2] + 2, size_[2]); ++z) {
      for (int64_t y = std::max(corner[1], slices.begin); y < std::min(corner[1] + 2, slices.end); ++y) {
        const double weight = (z > corner[2] ? past.z : 1 - past.z) * (y > corner[1] ? past.y : 1 - past.y);
        const int64_t offset = (z * size_[1] + y) * size_[0] + corner[0];
        if (corner[0] >= 0 && corner[0] < size_[0]) visit(offset, weight * (1 - past.x));
        if (corner[0] >= -1 && corner[0] + 1 < size_[0]) visit(offset + 1, weight * past.x);
      }
    }
  }

 private:
  Size3 size_;
  VoxelRay ray_;
  // As shares of the way from the source to the detector.
  double near_ = 0, far_ = HUGE_VAL, phase_ = 0, pitch_ = 0;
};

/// Voxel x falls on the pixel (u / w, v / w), where (u, v, w) is start + x × change.
void add_line(const float* framed, int64_t stride, int64_t last_row, const Vec3& start, const Vec3& change,
              std::span<float> voxels) {
  // Finding the places apart from reading them lets the compiler use vectors.
  constexpr int run = 32;
  std::array<int, run> lefts{}, tops{};
  std::array<float, run> across{}, down{};
  const auto right = static_cast<float>(stride - 2), bottom = static_cast<float>(last_row);
  for (int64_t first = 0; first < std::ssize(voxels); first += run) {
    const Vec3 from = start + static_cast<double>(first) * change;
    for (int x = 0; x < run; ++x) {
      const auto along = [&](int axis) {
        return static_cast<float>(from[axis]) + static_cast<float>(x) * static_cast<float>(change[axis]);
      };
      const float inverse = 1 / along(2), scale = along(2) >= min_depth ? inverse : 0;
      const float column = std::clamp(along(0) * scale, 0.0F, right), row = std::clamp(along(1) * scale, 0.0F, bottom);
      lefts[x] = static_cast<int>(column);
      tops[x] = static_cast<int>(row);
      across[x] = column - static_cast<float>(lefts[x]);
      down[x] = row - static_cast<float>(tops[x]);
    }
    for (int64_t x = 0; x < std::min<int64_t>(run, std::ssize(voxels) - first); ++x) {
      const float *upper = framed + tops[x] * stride + lefts[x], *lower = upper + stride;
      const float above = upper[0] + across[x] * (upper[1] - upper[0]),
                  below = lower[0] + across[x] * (lower[1] - lower[0]);
      voxels[first + x] += above + down[x] * (below - above);
    }
  }
}

/// `first_view` is the place in the scan of the task's first.
void sum_samples(const Projection& task, const ProjectorChoice& choice, int64_t first_view) {
  const Range slices{0, task.frame.size[1]};
  parallel_for(task.stack[1] * task.stack[2], [&](int64_t line) {
    for (int64_t pixel = line * task.stack[0]; pixel < (line + 1) * task.stack[0]; ++pixel) {
      const RaySamples samples(task, choice, first_view, pixel);
      double result = 0;
      samples.each(slices, [&](const Vec3& point, double length) {
        double value = 0;
        samples.around(point, slices, [&](int64_t offset, double weight) { value += weight * task.input[offset]; });
        result = choice.forward == RaySum::maximum ? std::max(result, value * length) : result + value * length;
      });
      task.output[pixel] = static_cast<float>(result);
    }
  });
}

/// The transpose of sum_samples().
void spread_samples(const Projection& task, const ProjectorChoice& choice, int64_t first_view) {
  // Each thread owns a slab, so a voxel gets its terms in one order however many threads there are.
  const std::vector<Range> slabs = split({0, task.frame.size[1]}, divide_up(task.frame.size[1], thread_count()));
  parallel_for(std::ssize(slabs), [&](int64_t slab) {
    for (int64_t pixel = 0; pixel < std::ssize(task.input); ++pixel) {
      const RaySamples samples(task, choice, first_view, pixel);
      samples.each(slabs[slab], [&](const Vec3& point, double length) {
        const double value = length * task.input[pixel];
        samples.around(point, slabs[slab], [&](int64_t offset, double weight) {
          task.output[offset] += static_cast<float>(weight * value);
        });
      });
    }
  });
}

/// Adds to each voxel what each view shows at its centre, unweighted.
void look_up_voxels(const Projection& task, std::span<const PixelMap> maps, const Grid& volume) {
  // With a frame of zeros, a voxel whose place is clamped to the frame tests no bounds.
  const int64_t columns = task.stack[0], rows = task.stack[1], stride = columns + 3;
  std::vector<float> framed(stride * (rows + 3));
  for (int64_t view = 0; view < std::ssize(maps); ++view) {
    for (int64_t row = 0; row < rows; ++row)
      std::copy_n(&task.input[(view * rows + row) * columns], columns, &framed[(row + 1) * stride + 1]);
    const auto in_pixels = [&map = maps[view]](const Vec3& point) {
      return Vec3{map.u(point) + map.w(point), map.v(point) + map.w(point), map.w(point)};
    };
    parallel_for(volume.size[2], [&](int64_t z) {
      for (int64_t y = 0; y < volume.size[1]; ++y) {
        const Vec3 first = volume.position(to_vector({0, y, z})), start = in_pixels(first);
        add_line(framed.data(), stride, rows + 1, start, in_pixels(first + volume.step(0)) - start,
                 task.output.subspan((z * volume.size[1] + y) * volume.size[0], volume.size[0]));
      }
    });
  }
}

const char* stage_of(const Projection& task) { return task.transposed ? "backproject" : "project"; }

void apply_on(Backend& backend, const Projection& task, bool is_joseph) {
  if (is_joseph) return backend.ct().apply(task);
  if (!backend.ct().apply_footprints(task)) FootprintProjector::apply(backend.loops(stage_of(task)), task);
}

std::unique_ptr<DeviceProjector> open_on(Backend& backend, const Projection& scan, bool is_joseph, const char* stage) {
  if (!backend.is_gpu()) return nullptr;
  if (is_joseph) return backend.ct().open_projector(scan);
  if (auto pair = backend.ct().open_footprints(scan)) return pair;
  return std::make_unique<FootprintProjector>(backend.loops(stage), scan);
}

}  // namespace

Projector::Projector(Backend& backend, const Limits& limits, const Geometry& geometry, const Grid& detector,
                     const Grid& volume, const ProjectorChoice& choice, std::span<const Partner> partners)
    : backend_(backend), choice_(choice), volume_(volume) {
  const bool has_footprints = choice.forward == RaySum::footprint || choice.backward == Backprojection::footprint;
  for (int64_t view = 0; view < std::ssize(geometry.views); ++view) {
    ViewRays& rays = rays_.emplace_back(rays_of(geometry, view, detector));
    // A single row is a sinogram, whose height means nothing. Its beams must not overhang a thinner slice.
    constexpr double thin = 1.0 / 64;
    if (has_footprints && detector.size[0] == 1) rays.column_step = thin * rays.column_step;
    if (has_footprints && detector.size[1] == 1) rays.row_step = thin * rays.row_step;
  }
  if (choice.backward == Backprojection::voxel_based)
    for (const View& view : geometry.views) maps_.push_back(view.pixel_map(detector));
  if (choice_.step == 0) choice_.step = smallest_spacing(volume);
  common_.frame = {volume.origin, volume.to_index(), {volume.size[0], volume.size[1], volume.size[2]}};
  common_.stack = detector.size;
  const Projection scan = part({0, std::ssize(rays_)});
  if (backend.is_gpu()) {
    std::vector<Partner> cards{{backend, limits.memory.device}};
    for (const Partner& partner : partners) cards.push_back(partner);
    std::vector<PartCost> costs(cards.size());
    on_each_card(partners.size(), [&](size_t card) {
      const int64_t bytes = cards[card].device_bytes;
      costs[card] = cost_on_gpu(bytes, StreamedProjection::most_batch_views);
      require_within({{0, bytes}}, {0, costs[card].least(scan)}, "one slice of the volume, two views and the geometry");
    });
    // Each card has two pieces, which take half of the host's memory at most. Larger ones are no faster.
    piece_floats_ = std::clamp<int64_t>(limits.memory.host / 16 / std::ssize(cards), 1 << 16, 1 << 22);
    for (size_t card = 0; card < cards.size(); ++card)
      shares_.push_back({cards[card].backend, {scan, costs[card], cards[card].device_bytes}});
  } else if (limits.memory.host < 4 * volume.samples()) {
    // The CPU's kernels copy the volume. That is too much here, so they get copies of slabs.
    const PartCost cost{.voxel = 12, .pixel = 4};
    require_within(limits, {cost.least(scan), 0}, "one slice of the volume and one view");
    shares_.push_back({backend, {scan, cost, limits.memory.host}});
  }
}

PartCost Projector::cost_on_gpu(int64_t bytes, int64_t batch_views) const {
  const int64_t views = std::ssize(rays_);
  const PartCost cost{
      .voxel = 4,
      .pixel = 8,
      .fixed = Projection::table_view_bytes * views + common_.patch_bytes_per_view() * std::min(views, batch_views)};
  if (choice_.backward != Backprojection::footprint) return cost;
  // The footprints' steps hold a Beam for each pixel of a batch, up to a limit.
  const int64_t beams = FootprintProjector::most_beam_bytes(part({0, std::ssize(rays_)}));
  return beams < bytes / 4 ? PartCost{cost.voxel, cost.pixel, cost.fixed + beams}
                           : PartCost{cost.voxel, cost.pixel + int64_t{sizeof(Beam)}, cost.fixed};
}

Projection Projector::part(Range views) const {
  Projection scan = common_;
  scan.views = rays_;
  return scan.of_views(views);
}

std::unique_ptr<DeviceProjector> Projector::on_device() const {
  const bool is_joseph = choice_.forward == RaySum::joseph;
  if (!choice_.is_matched() || choice_.is_clipped() || (!is_joseph && choice_.forward != RaySum::footprint))
    return nullptr;
  return open_on(backend_, part({0, std::ssize(rays_)}), is_joseph, "iterate");
}

int64_t Projector::device_bytes() const { return cost_on_gpu(INT64_MAX, INT64_MAX).fixed; }

void Projector::apply_share(int64_t number, const Projection& task, bool is_joseph) const {
  const auto part_of = [&](int64_t count) {
    return Range{count * number / std::ssize(shares_), count * (number + 1) / std::ssize(shares_)};
  };
  Projection own = task;
  if (!task.transposed) {
    const Range views = part_of(task.stack[2]);
    const int64_t view_pixels = task.stack[0] * task.stack[1];
    own = task.of_views(views);
    own.input = task.input;
    own.output = task.output.subspan(views.begin * view_pixels, views.size() * view_pixels);
  }
  Backend& backend = shares_[number].backend;
  const Range slices = task.transposed ? part_of(task.frame.size[1]) : Range{0, task.frame.size[1]};
  shares_[number].parts.apply(own, slices, [&](StreamedProjection slab) {
    slab.piece_floats = piece_floats_;
    if (auto pair = open_on(backend, slab.scan, is_joseph, stage_of(task)); pair && backend.ct().stream(slab, *pair))
      return;
    apply_to_copies(slab, [&](const Projection& batch) { apply_on(backend, batch, is_joseph); });
  });
}

void Projector::apply(const Projection& task, bool is_joseph) const {
  if (shares_.empty()) {
    if (task.transposed) std::ranges::fill(task.output, 0.0F);
    return apply_on(backend_, task, is_joseph);
  }
  on_each_card(shares_.size() - 1, [&](size_t card) { apply_share(static_cast<int64_t>(card), task, is_joseph); });
}

void Projector::project(Range views, std::span<const float> voxels, std::span<float> pixels) const {
  if (views.empty()) return;
  Projection task = part(views);
  task.input = voxels;
  task.output = pixels.first(task.stack[0] * task.stack[1] * views.size());
  const bool is_joseph = choice_.forward == RaySum::joseph && !choice_.is_clipped();
  if (is_joseph || choice_.forward == RaySum::footprint) {
    apply(task, is_joseph);
  } else {
    sum_samples(task, choice_, views.begin);
  }
}

void Projector::backproject(Range views, std::span<const float> pixels, std::span<float> voxels) const {
  Projection task = part(views);
  task.transposed = true;
  task.input = pixels.first(task.stack[0] * task.stack[1] * views.size());
  task.output = voxels;
  const bool is_joseph = choice_.backward == Backprojection::joseph && !choice_.is_clipped();
  if (!views.empty() && (is_joseph || choice_.backward == Backprojection::footprint)) return apply(task, is_joseph);
  std::ranges::fill(voxels, 0.0F);
  if (choice_.backward == Backprojection::voxel_based) {
    look_up_voxels(task, std::span(maps_).subspan(views.begin, views.size()), volume_);
  } else {
    spread_samples(task, choice_, views.begin);
  }
}

}  // namespace twinvox::ct
