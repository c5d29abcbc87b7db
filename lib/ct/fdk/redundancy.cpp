#include "ct/fdk/redundancy.h"

#include "core/error.h"
#include "ct/fdk/row_shear.h"
#include "ct/geometry/circular_scan.h"
#include "ct/preprocess/upright_views.h"

namespace twinvox::ct {
namespace {

/// How far from the axis some rows of every view see on the low and on the high side.
FieldOfView reach_from_axis(const Geometry& geometry, const Grid& detector, const std::optional<OffsetBounds>& bounds,
                            std::initializer_list<double> rows) {
  double low = HUGE_VAL, high = HUGE_VAL;
  for (const View& view : geometry.views) {
    RtkView shifted = view.rtk();
    const OffsetBounds offsets = bounds.value_or(OffsetBounds{shifted.offset_x, shifted.offset_x});
    for (const double offset : {offsets.low, offsets.high}) {
      shifted.offset_x = offset;
      for (const double row : rows) {
        const auto [first, last] =
            with_less_roll(shifted, shifted.in_plane).untilted_row(level_grid(view, detector), row);
        low = std::min(low, -first);
        high = std::min(high, last);
      }
    }
  }
  return {{0, 0, low}, {0, 0, high}, {0, 0, std::min(low, high)}};
}

constexpr double clear_shift = 0.1;           // Of the width. A centred detector may wobble to both sides by less.
constexpr double narrow_overlap_pixels = 12;  // Weights that rise over fewer leave an artefact on the axis.

/// Shares a line between its two rays in proportion to both of their weights; the two still add up to 2.
double combined(double parker, double displaced) {
  const double own = parker * displaced, opposite = (2 - parker) * (2 - displaced);
  return own > 0 ? 2 * own / (own + opposite) : 0;
}

/// How far to the side, in columns, the next row must look for the same distance from the axis.
double columns_per_row(const View& view, const Grid& detector) {
  const Grid level = level_grid(view, detector);
  return level.step(1).x / level.step(0).x;
}

}  // namespace

void check_without_opposite_rays(const char* orbit, double shift, const RedundancyOptions& options,
                                 Findings& findings) {
  if (options.short_gap) throw InputError("--short is for a circle, and this scan is {}; leave it out", orbit);
  if (options.displaced == DisplacedWeights::basic)
    throw InputError("--displaced-weights is for a circle, and this scan is {}; leave it out", orbit);
  if (shift > clear_shift && options.displaced != DisplacedWeights::none) {
    throw InputError(
        "the detector is displaced by {:.0f}% of its width, and {} has no weights for that. Check its offset and the "
        "projections' origin (--neworigin). With --nodisplaced, an object that fits the shorter side is right; "
        "otherwise {}",
        100 * shift, orbit, other_methods);
  }
  findings.details["parker_weighting"] = false;
  findings.details["displaced_weighting"] = std::string("none");
}

Displacement::Displacement(const Geometry& geometry, const Grid& detector, DisplacedWeights method, bool full_scan,
                           const std::optional<OffsetBounds>& bounds)
    : follows_circle_(method != DisplacedWeights::basic && full_scan && !geometry.parallel() &&
                      geometry.views.size() > 2) {
  const FieldOfView middle = reach_from_axis(geometry, detector, bounds, {middle_index(detector).y});
  const FieldOfView seen = follows_circle_ ? field_of_view(geometry, detector) : middle;
  // The weights must reach zero within the row that a roll leaves the least room.
  overlap_ =
      follows_circle_ ? seen.both : reach_from_axis(geometry, detector, bounds, {0, last_index(detector).y}).both;
  middle_row_overlaps = middle.both.radius > 0;
  side = seen.high.radius > seen.low.radius ? 1 : -1;
  const double least_imbalance = method == DisplacedWeights::basic ? 0.1 : 0.05;  // As in RTK.
  is_significant =
      std::abs(seen.high.radius - seen.low.radius) >= least_imbalance * (seen.high.radius + seen.low.radius);

  Interval shifts;
  for (const View& view : geometry.views) {
    const View level = level_view(view);
    const auto [first, last] = level.rtk().untilted_row(level_grid(view, detector), middle_index(detector).y);
    const double low = level.rtk().fan_angle(first), high = level.rtk().fan_angle(last);
    shifts.add(((low + high) / 2 - centre_angle(level)) / (high - low));
  }
  changes_side = shifts.low < -clear_shift && shifts.high > clear_shift;

  const RtkView& view = geometry.views.front().rtk();
  const double reach = follows_circle_
                           ? view.sid * std::tan(std::asin(std::clamp(overlap_.radius / view.sid, -1.0, 1.0)))
                           : overlap_.radius;
  overlap_pixels = 2 * reach * view.magnification() / detector.spacing.x;
}

double Displacement::centre_angle(const View& view) const {
  if (!follows_circle_) return 0;
  const Vec3 source = view.vectors().source;
  const double angle = std::atan2(overlap_.z - source.z, overlap_.x - source.x) - std::atan2(-source.z, -source.x);
  return view.handedness() * std::remainder(angle, 2 * pi);
}

void Displacement::to_weights(const View& view, std::span<double> fan_angles) const {
  const Vec3 source = view.vectors().source;
  const double centre = centre_angle(view), edge = view.rtk().fan_angle(overlap_.radius);
  const double distance = std::hypot(overlap_.x - source.x, overlap_.z - source.z);
  for (double& angle : fan_angles) {
    const double across = follows_circle_ ? distance * std::sin(angle - centre) / overlap_.radius : angle / edge;
    angle = 1 + side * (std::abs(across) < 1 ? std::sin(pi / 2 * across) : std::copysign(1.0, across));
  }
}

Redundancy::Redundancy(Geometry geometry, const Grid& detector, const RedundancyOptions& options, Findings& findings)
    : geometry_(std::move(geometry)), detector_(detector) {
  if (detector.size[0] < 2) throw InputError("the projections are one pixel wide; they need at least two columns");
  check_distances(geometry_);
  if (options.is_laminography) {
    assess_laminography(options, findings);
    return;
  }
  assess_orbit(options, findings);
  assess_detector(options, findings);
  findings.details["parker_weighting"] = parker_ && coverage_ == Coverage::short_scan;
  findings.details["displaced_weighting"] = std::string(!displacement_                                 ? "none"
                                                        : options.displaced == DisplacedWeights::basic ? "basic"
                                                                                                       : "fov");
}

void Redundancy::assess_orbit(const RedundancyOptions& options, Findings& findings) {
  const std::vector<double> angles = geometry_.source_angles();
  const Orbit orbit(angles);
  arc_start_ = orbit.start();
  arc_ = orbit.arc();
  findings.details["arc_degrees"] = degrees(arc_);
  const auto warn_of_limited_arc = [&] {
    findings.warn(
        "the views span only {:.1f} degrees, under the 180 that a reconstruction needs; structures along the missing "
        "directions will be lost. Check the geometry's angles, which are in degrees",
        degrees(arc_));
  };
  if (const std::optional<double> gap = orbit.second_gap()) {
    findings.warn(
        "the scan has a second gap, of {:.1f} degrees, between views; separate arcs are not weighted "
        "exactly, so expect streaks",
        degrees(*gap));
  } else if (orbit.largest_gap() >= short_scan_gap && !orbit.has_gap()) {
    findings.warn("the views are {:.0f} degrees apart, so expect streaks", degrees(orbit.largest_gap()));
  }

  if (geometry_.parallel() && orbit.has_gap()) {
    coverage_ = Coverage::parallel_partial_scan;
    const Orbit folded(angles, pi);
    if (folded.has_gap()) warn_of_limited_arc();
    shares_ = folded.shares(folded.has_gap());
    for (double& share : shares_) share *= 2;
    findings.note("Parallel beam over part of a turn: opposite views share their weight");
    return;
  }
  const bool is_short = options.short_gap ? orbit.largest_gap() >= radians(*options.short_gap) - 1e-9 : orbit.has_gap();
  // A high threshold is how users say that the data carry Parker weights already; it makes no full scan of them.
  const bool is_partial = is_short || (orbit.has_gap() && orbit.largest_gap() > pi / 2);
  if (is_partial && !geometry_.parallel()) {
    coverage_ = arc_ < pi - 1e-9 ? Coverage::limited_arc : Coverage::short_scan;
  }
  parker_ = options.parker && is_short && coverage_ != Coverage::full_scan;
  shares_ = orbit.shares(parker_);
  if (coverage_ == Coverage::limited_arc) {
    warn_of_limited_arc();
  } else if (parker_) {
    assess_short_scan(findings);
  } else if (options.parker) {
    findings.note("Parker weighting: none (the largest gap between views is {:.3g} degrees)",
                  degrees(orbit.largest_gap()));
  }
}

void Redundancy::assess_laminography(const RedundancyOptions& options, Findings& findings) {
  const Orbit orbit(geometry_.source_angles());
  findings.details["arc_degrees"] = degrees(arc_ = orbit.arc());
  if (orbit.has_gap()) {
    throw InputError(
        "the rays are tilted as in laminography, which needs a whole turn, and the views span {:.1f} degrees; {}",
        degrees(arc_), other_methods);
  }
  if (orbit.largest_gap() >= short_scan_gap)
    findings.warn("the views are {:.0f} degrees apart, so expect streaks", degrees(orbit.largest_gap()));
  double shift = 0;
  for (const View& view : geometry_.views) {
    const PixelMap map = view.pixel_map(detector_);
    shift = std::max(shift, std::abs(map.u({}) / map.w({}) - middle_index(detector_).x) / last_index(detector_).x);
  }
  check_without_opposite_rays("laminography", shift, options, findings);
  shares_ = orbit.shares(false);
}

void Redundancy::assess_short_scan(Findings& findings) const {
  findings.note("Parker weighting: applied to a short scan of {:.1f} degrees", degrees(arc_));
  double half_fan = 0;
  for (const View& view : geometry_.views) {
    const auto [low, high] = view.rtk().untilted_row(detector_, middle_index(detector_).y);
    half_fan = std::max(half_fan, view.rtk().fan_angle(std::min(std::abs(low), std::abs(high))));
  }
  if (arc_ < pi + 2 * half_fan) {
    findings.warn(
        "the short scan spans {:.1f} degrees, and its rays need {:.1f} to cover the field of view; expect shading "
        "towards the edge",
        degrees(arc_), degrees(pi + 2 * half_fan));
  }
}

void Redundancy::assess_detector(const RedundancyOptions& options, Findings& findings) {
  const bool full_scan = coverage_ == Coverage::full_scan;
  const auto too_rolled = [&](const char* problem) {
    if (!options.is_iterative) throw InputError("{}", problem);
    findings.note("Displaced-detector weighting: none (the detector is rolled too far for it)");
  };
  if (!is_upright(geometry_, detector_)) {
    return too_rolled(
        "the detector lies on its side, and these weights need rows that run across the rotation axis; transpose the "
        "projections, or leave the weighting to 'twinvox fdk'");
  }
  const Displacement found(geometry_, detector_, options.displaced, full_scan, options.offset_bounds);
  if (found.has_no_overlap() && found.middle_row_overlaps && options.displaced != DisplacedWeights::none) {
    return too_rolled(
        "the detector's roll (InPlaneAngle) takes the rotation axis off the detector in its first or last rows, "
        "whose slices lack their centre. Drop those rows with --lowercrop or --uppercrop");
  }
  const char* no_overlap =
      "the rotation axis misses the detector in at least one view. Check the geometry's ProjectionOffsetX and the "
      "projections' origin: TIFF and PNG files start at 0 and need --neworigin";
  if (options.displaced == DisplacedWeights::none) {
    if (found.has_no_overlap()) findings.warnings.emplace_back(no_overlap);
    findings.note("Displaced-detector weighting: off");
    return;
  }
  if (found.has_no_overlap()) throw InputError("{}", no_overlap);
  if (found.changes_side && !options.offset_bounds) {
    throw InputError(
        "the detector is displaced to one side in some views and to the other side in others, which these weights "
        "cannot handle. Stitch opposite pairs into wide views, or weight them yourself and pass --nodisplaced");
  }
  findings.details["overlap_pixels"] = found.overlap_pixels;
  if (!found.is_significant) {
    findings.note("Displaced-detector weighting: none (the detector is nearly centred)");
    return;
  }
  // Half a turn of a parallel beam measures every line through an object that stays in view, and Scan warns of one that
  // does not.
  if (coverage_ == Coverage::parallel_partial_scan && 2 * found.overlap_pixels > static_cast<double>(detector_.size[0]))
    return findings.note("Displaced-detector weighting: none (part of a turn; the field of view is {:.1f} pixels wide)",
                         found.overlap_pixels);
  if (!full_scan) {
    findings.warn(
        "a displaced detector needs a whole turn, and this short scan spans {:.1f} degrees; only what lies within the "
        "overlap of {:.1f} pixels about the axis is measured completely",
        degrees(arc_), found.overlap_pixels);
    // Without opposite rays there is nothing to share a line with.
    if (coverage_ != Coverage::short_scan) return;
  }
  if (found.overlap_pixels < narrow_overlap_pixels) {
    findings.warn(
        "the overlap of {:.1f} pixels is too narrow for smooth weights, so expect an artefact on the axis. Check the "
        "offset and the projections' origin",
        found.overlap_pixels);
  }
  findings.note("Displaced-detector weighting: applied ({}), overlap {:.1f} pixels",
                options.displaced == DisplacedWeights::basic ? "basic" : "field of view", found.overlap_pixels);
  displacement_ = found;
  varies_by_row_ = std::ranges::any_of(geometry_.views, [&](const View& view) {
    return std::abs(columns_per_row(view, detector_)) * last_index(detector_).y > 1e-6;
  });
  findings.corrects_first_release |= varies_by_row_;
}

int64_t Redundancy::first_measured_column() const {
  const double step = level_grid(geometry_.views.front(), detector_).step(0).x;
  return displacement_ && displacement_->side * step > 0 ? detector_.size[0] : 0;
}

void Redundancy::weigh(int64_t view, Range rows, std::span<float> weights, std::span<float> pixels) const {
  if (!varies_by_row_) return column_weights(view, weights);
  std::ranges::fill(weights, 1.0F);
  // Every row has the middle row's weights, shifted. Interpolating them saves three sines for each pixel, and from
  // quarters of a pixel it is right to 1e-5.
  constexpr int phases = 4;
  const int64_t columns = detector_.size[0];
  const double middle = middle_index(detector_).y;
  const double slope = columns_per_row(geometry_.views[view], detector_);
  const int64_t margin = static_cast<int64_t>(std::abs(slope) * middle) + 2, width = columns + 2 * margin;
  std::vector<float> table(phases * width);
  for (int phase = 0; phase < phases; ++phase)
    column_weights(view, std::span(table).subspan(phase * width, width), 1.0 * phase / phases - margin);
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const double place = phases * (margin + slope * (row - middle));
    const auto shifted = [&, first = static_cast<int64_t>(place) - 1](int k) {
      return &table[(first + k) % phases * width + (first + k) / phases];
    };
    const auto [a, b, c, d] = cubic_taps(static_cast<float>(place - std::floor(place)));
    const float *p = shifted(0), *q = shifted(1), *r = shifted(2), *s = shifted(3);
    float* __restrict line = &pixels[(row - rows.begin) * columns];
    for (int64_t x = 0; x < columns; ++x) line[x] *= std::max(0.0F, a * p[x] + b * q[x] + c * r[x] + d * s[x]);
  }
}

void Redundancy::column_weights(int64_t view, std::span<float> weights, double first_column) const {
  const bool is_limited = parker_ && coverage_ == Coverage::limited_arc;
  if (is_limited || !(parker_ || displacement_)) {
    std::ranges::fill(weights, is_limited ? 2.0F : 1.0F);
    return;
  }

  // Parker's weights alone change too slowly for a roll to matter, and stay those of RTK.
  const View pose = displacement_ ? level_view(geometry_.views[view]) : geometry_.views[view];
  const Grid detector = displacement_ ? level_grid(geometry_.views[view], detector_) : detector_;
  std::vector<double> fan_angles(weights.size());
  for (size_t column = 0; column < weights.size(); ++column) {
    fan_angles[column] = pose.rtk().fan_angle(
        pose.rtk().untilted(column_position(detector, first_column + static_cast<double>(column))));
  }
  std::vector<double> displaced = fan_angles;
  if (displacement_) displacement_->to_weights(pose, displaced);
  const double travelled = wrap(pose.source_angle() - arc_start_), handedness = pose.handedness();
  for (size_t column = 0; column < weights.size(); ++column) {
    const double parker = parker_ ? parker_weight(arc_, travelled, handedness * fan_angles[column]) : 1;
    weights[column] = static_cast<float>(combined(parker, displacement_ ? displaced[column] : 1));
  }
}

}  // namespace twinvox::ct
