#include "ct/fdk_problem.h"

#include "core/error.h"

namespace twinvox::ct {
namespace {

constexpr int64_t max_detector_side = 65536;

Geometry checked(const Geometry& geometry, const Grid& detector) {
  if (geometry.cylinder_radius != 0) {
    throw InputError(
        "the geometry has a cylindrical detector (radius {}), and FDK needs a flat one; rebin the projections",
        geometry.cylinder_radius);
  }
  if (std::max(detector.size[0], detector.size[1]) > max_detector_side) {
    throw InputError("the projections measure {}, past the limit of {} pixels a side; use --binning",
                     to_text(detector.size), max_detector_side);
  }
  const Vec3 across = detector.direction.column(0), down = detector.direction.column(1);
  if (std::abs(cross(across, down).z) < 0.5) {
    throw InputError(
        "the projections' direction matrix takes their rows out of the detector's plane; set it with "
        "--newdirection 1,0,0,0,1,0,0,0,1");
  }
  return geometry;
}

std::array<int, 3> slab_axes(const Grid& volume) {
  const auto alignment = [&](int axis) { return std::abs(volume.step(axis).y) / norm(volume.step(axis)); };
  const int along = std::ranges::max({1, 2, 0}, {}, alignment);
  return {along == 0 ? 1 : 0, along, along == 2 ? 1 : 2};
}

PixelMap map_of_indices(const View& view, const Grid& detector, int64_t first_measured, const Grid& volume,
                        const std::array<int, 3>& axes) {
  const auto of_index = [&](const Linear& f) {
    return Linear{
        {dot(f.slope, volume.step(axes[0])), dot(f.slope, volume.step(axes[1])), dot(f.slope, volume.step(axes[2]))},
        f(volume.origin)};
  };
  const auto [u, v, w] = pixel_map(view, detector);
  return {of_index(u + static_cast<double>(first_measured) * w), of_index(v), of_index(w)};
}

CosineWeight cosine_weight(const View& view, const Grid& detector, double share) {
  if (view.parallel()) return {.scale = static_cast<float>(share / 2)};
  const double scale = share * std::abs(view.sdd) * norm(view.source()) / (2 * view.sid * view.sid);
  const double skew = view.source_angle() - radians(view.gantry);
  const Vec3 across = detector.step(0), down = detector.step(1);
  return {.x = static_cast<float>(detector.origin.x + view.offset_x - view.sid * std::tan(skew)),
          .x_per_column = static_cast<float>(across.x),
          .x_per_row = static_cast<float>(down.x),
          .y = static_cast<float>(detector.origin.y + view.offset_y - view.source_y),
          .y_per_column = static_cast<float>(across.y),
          .y_per_row = static_cast<float>(down.y),
          .scale = static_cast<float>(scale * view.sdd * std::cos(skew)),
          .scale_per_x = static_cast<float>(-scale * std::sin(skew)),
          .distance_squared = static_cast<float>(view.sdd * view.sdd)};
}

/// The pixels that interpolation between two coordinates reads, with one to spare for rounding.
Range pixels_between(double low, double high, int64_t count) {
  const auto limited = [&](double at) {
    return static_cast<int64_t>(std::clamp(std::floor(at), 0.0, static_cast<double>(count)));
  };
  return {limited(low - 1), limited(high + 3)};
}

bool rows_run_along_axis(const View& view, const Grid& detector) {
  const Vec3 row = transposed(view.rotation()) * detector.direction.column(0);
  return std::abs(row.y) > std::hypot(row.x, row.z);
}

}  // namespace

FdkProblem::FdkProblem(const Geometry& geometry, const Grid& detector, const Grid& volume, const FdkOptions& options,
                       Findings& findings)
    : detector_(detector),
      volume_(volume),
      redundancy_(checked(geometry, detector), detector, options.redundancy, findings),
      axes_(slab_axes(volume)) {
  for (const View& view : geometry.views) {
    maps_.push_back(map_of_indices(view, detector, redundancy_.first_measured_column(), volume, axes_));
  }
  reversed_ = maps_.front().v.slope.y < 0;
  if (rows_run_along_axis(geometry.views.front(), detector)) {
    findings.warnings.emplace_back(
        "the image rows run along the rotation axis, and the ramp filter needs them across it; "
        "transpose the projections instead of turning the detector");
  }

  const Shadow whole = shadow({0, slices()});
  columns_ = pixels_between(whole.low_u, whole.high_u, redundancy_.padded_columns());
  if (columns_.empty() || whole.high_v <= -1 || whole.low_v >= static_cast<double>(detector.size[1])) {
    throw InputError(
        "no view sees any of the volume. Check --origin and --spacing, and the projections' origin (--neworigin)");
  }
  if (whole.high_u == open_jaw) {
    findings.warnings.emplace_back(
        "the volume reaches the source's orbit, where values mean nothing; check --size and --spacing");
  }
  const RowLayout row{.measured_columns = static_cast<int>(detector.size[0]),
                      .padded_columns = static_cast<int>(redundancy_.padded_columns()),
                      .first_measured = static_cast<int>(redundancy_.first_measured_column())};
  filter_ = design_filter(row, detector, columns_, options.ramp);
}

FdkProblem::Shadow FdkProblem::shadow(Range slices) const {
  const auto widen = [](Shadow& shadow, const Shadow& by) {
    shadow = {std::min(shadow.low_u, by.low_u), std::max(shadow.high_u, by.high_u), std::min(shadow.low_v, by.low_v),
              std::max(shadow.high_v, by.high_v)};
  };
  Shadow both;
  for (const int64_t slice : {slices.begin, slices.end - 1}) {
    const auto [entry, is_new] = shadows_.try_emplace(slice);
    for (int corner = 0; is_new && corner < 4; ++corner) {
      const Vec3 index =
          to_vector({corner % 2 * (volume_.size[axes_[0]] - 1), slice, corner / 2 * (volume_.size[axes_[2]] - 1)});
      for (const PixelMap& map : maps_) {
        const double depth = map.w(index), u = map.u(index) / depth, v = map.v(index) / depth;
        widen(entry->second, depth > min_depth ? Shadow{u, u, v, v} : Shadow{-open_jaw, open_jaw, -open_jaw, open_jaw});
      }
    }
    widen(both, entry->second);
  }
  return both;
}

Box FdkProblem::box(Range slices) const {
  Box box{Range{0, volume_.size[0]}, Range{0, volume_.size[1]}, Range{0, volume_.size[2]}};
  box[slice_axis()] = slices;
  return box;
}

Slab FdkProblem::slab(Range slices) const {
  const Box place = box(slices);
  const Size3 strides{1, place[0].size(), place[0].size() * place[1].size()};
  Slab slab;
  for (int axis = 0; axis < 3; ++axis) {
    slab.size[axis] = place[axes_[axis]].size();
    slab.stride[axis] = strides[axes_[axis]];
  }
  if (reversed_) {
    slab.first_voxel = (slab.size[1] - 1) * slab.stride[1];
    slab.stride[1] = -slab.stride[1];
  }
  const Shadow seen = shadow(slices);
  slab.filtered_rows = pixels_between(seen.low_v, seen.high_v, detector_.size[1]);
  const int reach = filter_.vertical_reach();
  slab.measured_rows =
      intersection({0, detector_.size[1]}, {slab.filtered_rows.begin - reach, slab.filtered_rows.end + reach});
  return slab;
}

ViewTerms FdkProblem::terms(int64_t view, Range slices, const Slab& slab) const {
  const auto in_slab = [&](Linear f) {
    f.offset += f.slope.y * static_cast<double>(reversed_ ? slices.end - 1 : slices.begin);
    if (reversed_) f.slope.y = -f.slope.y;
    return f;
  };
  const Linear w = in_slab(maps_[view].w);
  return {cosine_weight(redundancy_.geometry().views[view], detector_, redundancy_.angular_share(view)),
          {in_slab(maps_[view].u) + static_cast<double>(-columns_.begin) * w,
           in_slab(maps_[view].v) + static_cast<double>(-slab.filtered_rows.begin) * w, w}};
}

}  // namespace twinvox::ct
