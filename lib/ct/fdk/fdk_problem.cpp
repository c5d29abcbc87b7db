#include "ct/fdk/fdk_problem.h"

#include <memory>

#include "core/error.h"
#include "ct/geometry/circular_scan.h"
#include "ct/geometry/geometry.h"

namespace twinvox::ct {
namespace {

constexpr int64_t max_detector_side = 65536;

Geometry checked(const Geometry& geometry, const Grid& detector, const Grid& volume, Findings& findings) {
  if (geometry.cylinder_radius != 0) {
    throw InputError(
        "the geometry has a cylindrical detector (radius {}), and FDK needs a flat one; rebin the projections",
        geometry.cylinder_radius);
  }
  if (std::max(detector.size[0], detector.size[1]) > max_detector_side) {
    throw InputError("the projections measure {}, past the limit of {} pixels a side; use --binning",
                     to_text(detector.size), max_detector_side);
  }
  check_detector(detector);
  check_distances(geometry);
  check_circular_orbit(geometry, detector, volume, findings);
  check_roll(geometry, detector);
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
  const auto [u, v, w] = view.pixel_map(detector);
  return {of_index(u + static_cast<double>(first_measured) * w), of_index(v), of_index(w)};
}

CosineWeight cosine_weight(const View& view, const Grid& detector, double share) {
  if (view.parallel()) return {.scale = static_cast<float>(share / 2)};
  const ViewVectors& vectors = view.vectors();
  const ViewRays rays = view.rays(detector);
  const Vec3 normal = vectors.normal(), source = rays.source, ray = rays.first_pixel - source;
  const Vec3 up = normalised(vectors.v),
             across = (up.y < 0 ? -1 : 1) * cross(up, normal);  // As on an upright detector.
  const double sid = dot(source, normal), sdd = -dot(ray, normal);
  // RTK takes the source's distance from the isocentre for the orbit's radius, so densities grow with SourceOffsetY.
  constexpr double most_kept_ratio = 1.001;  // That is kept while it is small, so that results match.
  const double radius = std::hypot(sid, dot(source, across)), distance = norm(source);
  const double scale =
      share * std::abs(sdd) * (distance > most_kept_ratio * radius ? radius : distance) / (2 * sid * sid);
  const double skew = view.source_angle() - std::atan2(normal.x, normal.z);
  return {.x = static_cast<float>(dot(rays.first_pixel, across) - sid * std::tan(skew)),
          .x_per_column = static_cast<float>(dot(rays.column_step, across)),
          .x_per_row = static_cast<float>(dot(rays.row_step, across)),
          .y = static_cast<float>(dot(ray, up)),
          .y_per_column = static_cast<float>(dot(rays.column_step, up)),
          .y_per_row = static_cast<float>(dot(rays.row_step, up)),
          .scale = static_cast<float>(scale * sdd * std::cos(skew)),
          .scale_per_x = static_cast<float>(-scale * std::sin(skew)),
          .distance_squared = static_cast<float>(sdd * sdd)};
}

/// The pixels that interpolation between two coordinates reads, with one to spare for rounding.
Range pixels_between(const Interval& ends, int64_t count) {
  const auto limited = [&](double at) {
    return static_cast<int64_t>(std::clamp(std::floor(at), 0.0, static_cast<double>(count)));
  };
  return {limited(ends.low - 1), limited(ends.high + 3)};
}

}  // namespace

FdkProblem::FdkProblem(const Geometry& geometry, const Grid& detector, const Grid& volume, const FdkOptions& options,
                       Findings& findings)
    : detector_(detector),
      volume_(volume),
      redundancy_(checked(geometry, detector, volume, findings), detector, options.redundancy, findings),
      margin_(shears_rows() ? RowShear::margin_for(geometry, detector) : 0),
      axes_(slab_axes(volume)) {
  check_seen(geometry, detector, volume);
  if (const auto warning = check_roll(geometry, detector); warning && !shears_rows())
    findings.warnings.push_back(*warning);
  constexpr double source_y_per_sid = 0.04;  // A little under that at which cosine_weight() leaves RTK's radius.
  findings.corrects_first_release |= std::ranges::any_of(geometry.views, [](const View& view) {
    return std::abs(view.rtk().source_y / view.rtk().sid) > source_y_per_sid;
  });
  const int64_t first_measured = redundancy_.first_measured_column();
  for (int64_t view = 0; view < std::ssize(geometry.views); ++view)
    maps_.push_back(map_of_indices(geometry.views[view], pixels_of(view), first_measured, volume, axes_));
  reversed_ = maps_.front().v.slope.y < 0;

  const Shadow whole = shadow({0, slices()});
  columns_ = pixels_between(whole.u, redundancy_.padded_columns());
  if (columns_.empty() || whole.v.high <= -1 || whole.v.low >= static_cast<double>(rows())) {
    throw InputError(unseen_volume);
  }
  if (whole.u.high == HUGE_VAL) {
    findings.warn("the volume reaches the source's orbit, where values mean nothing; check --size and --spacing");
  }
  const RowLayout row{.measured_columns = static_cast<int>(detector.size[0]),
                      .padded_columns = static_cast<int>(redundancy_.padded_columns()),
                      .first_measured = static_cast<int>(redundancy_.first_measured_column())};
  filter_ = design_filter(row, detector, columns_, options.ramp);
}

FdkProblem::Shadow FdkProblem::shadow(Range slices) const {
  constexpr Interval everywhere{-HUGE_VAL, HUGE_VAL};
  Shadow both;
  for (const int64_t slice : {slices.begin, slices.end - 1}) {
    const auto [entry, is_new] = shadows_.try_emplace(slice);
    for (int corner = 0; is_new && corner < 4; ++corner) {
      const Vec3 index =
          to_vector({corner % 2 * (volume_.size[axes_[0]] - 1), slice, corner / 2 * (volume_.size[axes_[2]] - 1)});
      for (const PixelMap& map : maps_) {
        const double depth = map.w(index);
        entry->second.add(map.u(index) / depth, map.v(index) / depth);
        if (!(depth > min_depth)) entry->second = {everywhere, everywhere};
      }
    }
    both.add(entry->second.u.low, entry->second.v.low);
    both.add(entry->second.u.high, entry->second.v.high);
  }
  return both;
}

Box FdkProblem::box(Range slices) const { return planes_of(volume_.size, slices, slice_axis()); }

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
  slab.filtered_rows = pixels_between(seen.v, rows());
  const int reach = filter_.vertical_reach();
  slab.measured_rows = intersection({0, rows()}, {slab.filtered_rows.begin - reach, slab.filtered_rows.end + reach});
  return slab;
}

ViewTerms FdkProblem::terms(int64_t view, Range slices, const Slab& slab) const {
  const auto in_slab = [&](Linear f) {
    f.offset += f.slope.y * static_cast<double>(reversed_ ? slices.end - 1 : slices.begin);
    if (reversed_) f.slope.y = -f.slope.y;
    return f;
  };
  const Linear w = in_slab(maps_[view].w);
  const Grid pixels = pixels_of(view);
  // The ramp is designed for the detector's spacing, and sheared pixels lie further apart.
  const double stretch = shears_rows() ? norm(pixels.direction.column(0)) : 1;
  return {cosine_weight(redundancy_.geometry().views[view], pixels, redundancy_.angular_share(view) / stretch),
          {in_slab(maps_[view].u) + static_cast<double>(-columns_.begin) * w,
           in_slab(maps_[view].v) + static_cast<double>(-slab.filtered_rows.begin) * w, w}};
}

void FdkProblem::load(const Source& source, int64_t view, Range rows, std::span<float> weights,
                      std::span<float> pixels) const {
  if (!shears_rows()) {
    redundancy_.column_weights(view, weights);
    return source.read(view, rows, pixels);
  }
  const RowShear shear = shear_of(view);
  const int64_t columns = detector_.size[0];
  const Range behind = shear.rows_behind(rows);
  const auto buffer = std::make_unique_for_overwrite<float[]>(behind.size() * columns);
  const std::span measured(buffer.get(), behind.size() * columns);
  source.read(view, behind, measured);
  redundancy_.weigh(view, behind, weights, measured);
  shear.apply(rows, measured, pixels);
}

int64_t FdkProblem::scratch_bytes(const Source& source, int64_t rows) const {
  if (!shears_rows()) return source.scratch_bytes(rows);
  rows = std::min(detector_.size[1], rows + 2 * margin_ + 4);
  return 4 * (rows + 8) * detector_.size[0] + source.scratch_bytes(rows);
}

Range FdkProblem::rows_behind(Range rows) const {
  return shears_rows() ? intersection({rows.begin - 2 * margin_ - 1, rows.end + 2}, {0, detector_.size[1]}) : rows;
}

}  // namespace twinvox::ct
