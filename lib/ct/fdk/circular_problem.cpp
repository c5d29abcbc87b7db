#include "ct/fdk/circular_problem.h"

#include <memory>

#include "core/error.h"
#include "ct/fdk/resampled_views.h"
#include "ct/geometry/circular_scan.h"
#include "ct/geometry/geometry.h"

namespace twinvox::ct {
namespace {

Grid with_origin_at(Grid volume, double height) {
  volume.origin.y -= height;
  return volume;
}

RedundancyOptions for_orbit(RedundancyOptions options, const FlatScan& scan) {
  options.is_laminography = scan.is_laminography;
  return options;
}

PixelMap map_of_indices(const View& view, const Grid& detector, int64_t first_measured, const Slicing& slicing) {
  const auto of_index = [&](const Linear& f) {
    return Linear{{dot(f.slope, slicing.step(0)), dot(f.slope, slicing.step(1)), dot(f.slope, slicing.step(2))},
                  f(slicing.volume().origin)};
  };
  const auto [u, v, w] = view.pixel_map(detector);
  return {of_index(u + static_cast<double>(first_measured) * w), of_index(v), of_index(w)};
}

/// The weight grows with the source's speed. In laminography that is less by the cosine of the tilt (Lauritsch and
/// Härer 1998); RTK leaves this out, and so do the slighter tilts here, whose results match it.
CosineWeight cosine_weight(const View& view, const Grid& detector, double share, bool is_laminography) {
  if (view.parallel())
    return {.scale = static_cast<float>(share / 2 * (is_laminography ? std::cos(elevation_of(view)) : 1))};
  const ViewVectors& vectors = view.vectors();
  const ViewRays rays = view.rays(detector);
  const Vec3 normal = vectors.normal(), source = rays.source, ray = rays.first_pixel - source;
  const Vec3 up = normalised(vectors.v),
             across = (up.y < 0 ? -1 : 1) * cross(up, normal);  // As on an upright detector.
  const double sid = dot(source, normal), sdd = -dot(ray, normal);
  // RTK takes the source's distance from the isocentre for the orbit's radius, so densities grow with SourceOffsetY.
  constexpr double most_kept_ratio = 1.001;  // That is kept while it is small, so that results match.
  const double radius = std::hypot(sid, dot(source, across)), distance = norm(source);
  const double speed = is_laminography                       ? distance_from_axis(source)
                       : distance > most_kept_ratio * radius ? radius
                                                             : distance;
  const double scale = share * std::abs(sdd) * speed / (2 * sid * sid);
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

void warn_of_missing_cone(const Geometry& geometry, Findings& findings) {
  constexpr double harmless_degrees = 5;  // As for a circle.
  const double tilt = std::abs(degrees(elevation_of(geometry.views.front())));
  findings.details["tilt_degrees"] = tilt;
  if (tilt <= harmless_degrees) return;
  findings.warn(
      "laminography at a tilt of {0:.3g} degrees misses the frequencies within {0:.3g} degrees of the rotation axis. "
      "Structures smear along that axis, and densities are right only in those that are long along it; a wide, flat "
      "one "
      "shows little but its edges",
      tilt);
}

}  // namespace

CircularProblem::CircularProblem(FlatScan scan, const Grid& volume, const FdkOptions& options, Findings& findings)
    : detector_(scan.detector),
      slicing_(with_origin_at(volume, scan.origin_height)),
      redundancy_(scan.geometry, detector_, for_orbit(options.redundancy, scan), findings),
      margin_(shears_rows() ? RowShear::margin_for(scan.geometry, detector_) : 0),
      is_laminography_(scan.is_laminography) {
  const Geometry& geometry = scan.geometry;
  const Grid& detector = scan.detector;
  check_seen(geometry, detector, slicing_.volume());
  if (scan.measured) {
    measured_ = std::move(scan.measured->geometry);
    findings.note("The views are resampled to a flat detector of {} x {} pixels", detector.size[0], detector.size[1]);
  }
  if (is_laminography_) {
    warn_of_missing_cone(geometry, findings);
  } else if (const auto warning = check_roll(geometry, detector); warning && !shears_rows()) {
    findings.warnings.push_back(*warning);
  }
  constexpr double source_y_per_sid = 0.04;  // A little under that at which cosine_weight() leaves RTK's radius.
  findings.corrects_first_release |= std::ranges::any_of(geometry.views, [](const View& view) {
    return std::abs(view.rtk().source_y / view.rtk().sid) > source_y_per_sid;
  });
  const int64_t first_measured = redundancy_.first_measured_column();
  for (int64_t view = 0; view < std::ssize(geometry.views); ++view)
    maps_.push_back(map_of_indices(geometry.views[view], pixels_of(view), first_measured, slicing_));
  reversed_ = maps_.front().v.slope.y < 0;

  const Shadow whole = shadow({0, slicing_.slices()});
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
  if (options.method == FdkMethod::fourier) {
    const auto first = static_cast<double>(columns_.begin);
    gridding_ = design_gridding(maps_, static_cast<int>(slicing_.size(0)), static_cast<int>(slicing_.size(2)),
                                {whole.u.low - first, whole.u.high - first}, filter_);
  }
}

CircularProblem::Shadow CircularProblem::shadow(Range slices) const {
  constexpr Interval everywhere{-HUGE_VAL, HUGE_VAL};
  Shadow both;
  for (const int64_t slice : {slices.begin, slices.end - 1}) {
    const auto [entry, is_new] = shadows_.try_emplace(slice);
    for (int corner = 0; is_new && corner < 4; ++corner) {
      const Vec3 index = to_vector({corner % 2 * (slicing_.size(0) - 1), slice, corner / 2 * (slicing_.size(2) - 1)});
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

Slab CircularProblem::slab(Range slices) const {
  Slab slab = slicing_.slab(slices, reversed_);
  const Shadow seen = shadow(slices);
  slab.filtered_rows = pixels_between(seen.v, rows());
  const int reach = filter_.vertical_reach();
  slab.measured_rows = intersection({0, rows()}, {slab.filtered_rows.begin - reach, slab.filtered_rows.end + reach});
  return slab;
}

ViewTerms CircularProblem::terms(int64_t view, Range slices, const Slab& slab) const {
  const auto in_slab = [&](Linear f) {
    f.offset += f.slope.y * static_cast<double>(reversed_ ? slices.end - 1 : slices.begin);
    if (reversed_) f.slope.y = -f.slope.y;
    return f;
  };
  const Linear w = in_slab(maps_[view].w);
  const Grid pixels = pixels_of(view);
  // The ramp is designed for the detector's spacing, and sheared pixels lie further apart.
  const double stretch = shears_rows() ? norm(pixels.direction.column(0)) : 1;
  return {cosine_weight(redundancy_.geometry().views[view], pixels, redundancy_.angular_share(view) / stretch,
                        is_laminography_),
          {in_slab(maps_[view].u) + static_cast<double>(-columns_.begin) * w,
           in_slab(maps_[view].v) + static_cast<double>(-slab.filtered_rows.begin) * w, w}};
}

void CircularProblem::load(const Source& measured_views, int64_t view, Range rows, std::span<float> weights,
                           std::span<float> pixels) const {
  const FlatViews flat(measured_views, measured_, redundancy_.geometry(), detector_);
  const Source& source = is_resampled() ? flat : measured_views;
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

int64_t CircularProblem::scratch_bytes(const Source& measured_views, int64_t rows) const {
  const FlatViews flat(measured_views, measured_, redundancy_.geometry(), detector_);
  const Source& source = is_resampled() ? flat : measured_views;
  if (!shears_rows()) return source.scratch_bytes(rows);
  rows = std::min(detector_.size[1], rows + 2 * margin_ + 4);
  return 4 * (rows + 8) * detector_.size[0] + source.scratch_bytes(rows);
}

std::optional<Range> CircularProblem::rows_read(Range slices) const {
  if (is_resampled()) return std::nullopt;
  const Range rows = slab(slices).measured_rows;
  return shears_rows() ? intersection({rows.begin - 2 * margin_ - 1, rows.end + 2}, {0, detector_.size[1]}) : rows;
}

}  // namespace twinvox::ct
