#include "ct/fdk/helical_problem.h"

#include <memory>

#include "core/error.h"
#include "core/parallel.h"
#include "ct/fdk/resampled_views.h"
#include "ct/geometry/circular_scan.h"

namespace twinvox::ct {
namespace {

/// The method neglects the tilt of the rays, whose errors grow as its square: to 0.5% of the density at 15 degrees.
void check_cone(const Helix& helix, Findings& findings) {
  constexpr double harmless_degrees = 15, most_degrees = 25;
  const double last_row = helix.first_row() + static_cast<double>(helix.wedges().size[1] - 1);
  const double steepest = degrees(
      std::atan(Interval{helix.first_row(), last_row}.largest_size() * helix.row_height(0) * helix.convergence(0)));
  const std::string tilt = fmt::format("the rays of this helix are tilted by up to {:.3g} degrees", steepest);
  if (steepest > most_degrees) {
    throw InputError("{}, and the limit is {:.0f}. Drop rows with --lowercrop and --uppercrop; otherwise {}", tilt,
                     most_degrees, other_methods);
  }
  if (steepest > harmless_degrees) findings.warn("{}, so densities may be up to 2% off; {}", tilt, other_methods);
}

}  // namespace

HelicalProblem::HelicalProblem(const Geometry& geometry, const Grid& detector, const Grid& volume,
                               const FdkOptions& options, Findings& findings)
    : geometry_(geometry), slicing_(volume), helix_(geometry, detector) {
  const Grid wedges = helix_.wedges();
  const Interval& reach = helix_.reach();
  findings.note(
      "Helix: {:.3g} turns, {:.4g} along the axis in each, a pitch of {:.3g}; weighted filtered backprojection",
      helix_.arc() / (2 * pi), helix_.feed(), helix_.pitch());
  findings.details["arc_degrees"] = degrees(helix_.arc());
  findings.details["pitch"] = helix_.pitch();
  check_without_opposite_rays("a helix", reach.length() / (2 * (reach.low + reach.high)), options.redundancy, findings);
  if (helix_.largest_gap() >= short_scan_gap)
    findings.warn("the views are {:.0f} degrees apart, so expect streaks", degrees(helix_.largest_gap()));
  check_cone(helix_, findings);
  each_corner({}, last_index(volume),
              [&](const Vec3& index) { radius_ = std::max(radius_, distance_from_axis(volume.position(index))); });
  spread_ = spread();
  check_coverage(!options.minds_field_of_view, findings);

  const auto columns = static_cast<int>(wedges.size[0]);
  filter_ = design_filter({.measured_columns = columns, .padded_columns = columns}, wedges, {0, columns}, options.ramp);
  for (int column = 0; column < columns; ++column) fan_angles_.push_back(helix_.fan_angle(helix_.offset_of(column)));
  for (int64_t row = 0; row < wedges.size[1]; ++row) {
    for (int column = 0; column < columns; ++column) {
      const double offset = helix_.offset_of(column);
      const double slope =
          (helix_.first_row() + static_cast<double>(row)) * helix_.row_height(offset) * helix_.convergence(offset);
      cosines_.push_back(static_cast<float>(1 / std::sqrt(1 + slope * slope)));
    }
  }
}

void HelicalProblem::check_coverage(bool warns_of_ends, Findings& findings) const {
  const Grid& volume = slicing_.volume();
  const Vec3 axis_index = volume.to_index() * (Vec3{0, volume.position(middle_index(volume)).y, 0} - volume.origin);
  Vec3 nearest;
  for (int axis = 0; axis < 3; ++axis) nearest[axis] = std::clamp(axis_index[axis], 0.0, last_index(volume)[axis]);
  if (wedges_seeing({0, slicing_.slices()}).empty() ||
      distance_from_axis(volume.position(nearest)) > helix_.reach().high)
    throw InputError(unseen_volume);

  const double covered = helix_.covered_radius(), radius = std::min(radius_, helix_.reach().low);
  if (covered < radius || covered == 0) {
    throw InputError(
        "the helix's pitch of {:.3g} leaves voxels{} unmeasured from some directions; {}", helix_.pitch(),
        covered > 0 ? fmt::format(" further than {:.4g} from the axis", covered) : "",
        covered > 0 ? fmt::format("keep the volume within that, or else {}", other_methods) : other_methods);
  }
  const Helix::Ends ends = helix_.ends();
  const Interval wanted = heights_of({0, slicing_.slices()});
  const Interval whole{ends.heights.low + ends.low_slope * radius, ends.heights.high - ends.high_slope * radius};
  if (ends.heights.length() <= 0 || wanted.high < ends.heights.low || wanted.low > ends.heights.high) {
    throw InputError("the helix measures no slice of the volume from every direction; check --origin, or else {}",
                     other_methods);
  }
  if (!warns_of_ends || (whole.contains(wanted.low) && whole.contains(wanted.high))) return;
  findings.warn(
      "the volume reaches from {:.4g} to {:.4g} along the axis, and the helix measures {} from every direction; values "
      "beyond are too low. --fov-mask clears them",
      wanted.low, wanted.high,
      whole.length() > 0
          ? fmt::format("whole slices only from {:.4g} to {:.4g}", whole.low, whole.high)
          : fmt::format("only the middles of those from {:.4g} to {:.4g}", ends.heights.low, ends.heights.high));
}

std::vector<float> HelicalProblem::row_weights() const {
  // The weight falls over this share of the rows at either end, which is the paper's Q = 0.7. A longer slope wastes
  // dose, and a shorter one shows more of the cone's artefacts.
  constexpr double slope_share = 0.15;
  const int64_t rows = helix_.wedges().size[1];
  std::vector<float> weights(rows);
  for (int64_t row = 0; row < rows; ++row) {
    const double inside = (static_cast<double>(std::min(row, rows - 1 - row)) + 0.5) / static_cast<double>(rows);
    weights[row] = static_cast<float>(std::pow(std::sin(pi / 2 * std::min(inside / slope_share, 1.0)), 2));
  }
  return weights;
}

Interval HelicalProblem::heights_of(Range slices) const {
  return ct::heights_of(slicing_.volume(), slicing_.box(slices));
}

HelicalProblem::Spread HelicalProblem::spread() const {
  Spread found;
  const int64_t columns = helix_.wedges().size[0];
  for (int64_t column = -1; column <= columns; ++column) {
    const double offset = helix_.offset_of(column), inner = std::max(0.0, std::abs(offset) - helix_.wedges().spacing.x);
    if (inner > radius_) continue;
    const double depth = std::sqrt(radius_ * radius_ - inner * inner) * helix_.convergence(offset);
    for (const double scale : {std::max<double>(1 - depth, min_depth), 1 + depth})
      found.row_heights.add(scale * helix_.row_height(offset));
    found.lift = std::max(found.lift, std::abs(helix_.fan_angle(offset)) * helix_.feed() / (2 * pi));
  }
  return found;
}

Range HelicalProblem::wedges_seeing(Range slices) const {
  const Size3 size = helix_.wedges().size;
  Interval above;  // The source.
  for (const double row : {-1.0, static_cast<double>(size[1])})
    for (const double height : {spread_.row_heights.low, spread_.row_heights.high})
      above.add((helix_.first_row() + row) * height);
  const auto wedge_at = [&](double height) {
    const double turns = (height - helix_.source_height(helix_.wedge_angle(0))) / helix_.feed();
    return static_cast<int64_t>(
        std::clamp(std::ceil(turns * 2 * static_cast<double>(helix_.directions())), 0.0, static_cast<double>(size[2])));
  };
  const Interval heights = heights_of(slices);
  return {wedge_at(heights.low - above.high - spread_.lift), wedge_at(heights.high - above.low + spread_.lift)};
}

Range HelicalProblem::rows_seeing(Range slices, Range wedges) const {
  const Interval heights = heights_of(slices);
  Interval rows;
  for (const double above : {heights.low - helix_.source_height(helix_.wedge_angle(wedges.end - 1)) - spread_.lift,
                             heights.high - helix_.source_height(helix_.wedge_angle(wedges.begin)) + spread_.lift})
    for (const double height : {spread_.row_heights.low, spread_.row_heights.high})
      rows.add(above / height - helix_.first_row());
  return pixels_between(rows, helix_.wedges().size[1]);
}

int64_t HelicalProblem::first_wedge_from(double angle, int64_t column) const {
  return static_cast<int64_t>(std::ceil((angle - fan_angles_[column] - helix_.wedge_angle(0)) / helix_.wedge_step()));
}

// Each column of a wedge is interpolated between the two views whose sources lie on either side of its own.
void HelicalProblem::scatter_view(const Source& source, int64_t rank, Range wedges, Range rows, int64_t stride,
                                  float* pixels) const {
  struct Share {
    int64_t from, to;
    float weight;
  };
  const std::vector<Helix::Station>& stations = helix_.stations();
  const auto [view, angle] = stations[rank];
  const double before = stations[std::max<int64_t>(rank - 1, 0)].angle;
  const double after = stations[std::min(rank + 1, std::ssize(stations) - 1)].angle;
  const int64_t width = std::ssize(fan_angles_);
  std::vector<PixelColumn> columns;
  std::vector<Share> shares;
  for (int64_t column = 0; column < width; ++column) {
    const Range own = intersection(wedges, {first_wedge_from(before, column), first_wedge_from(after, column)});
    if (own.empty()) continue;
    const int64_t passed = first_wedge_from(angle, column);
    for (int64_t wedge = own.begin; wedge < own.end; ++wedge) {
      const double neighbour = wedge < passed ? before : after,
                   wanted = helix_.wedge_angle(wedge) + fan_angles_[column];
      shares.push_back({std::ssize(columns), (wedge - wedges.begin) * stride + column,
                        static_cast<float>(std::clamp((wanted - neighbour) / (angle - neighbour), 0.0, 1.0))});
    }
    columns.push_back(helix_.fan(angle, column));
  }
  const int64_t count = std::ssize(columns);
  const auto fans = std::make_unique_for_overwrite<float[]>(rows.size() * count);
  resample_view(source, view, DetectorMap(geometry_, view, source.grid()), columns, rows,
                {fans.get(), static_cast<size_t>(rows.size() * count)});
  for (int64_t row = 0; row < rows.size(); ++row)
    for (const auto& [from, to, weight] : shares) pixels[row * width + to] += weight * fans[row * count + from];
}

void HelicalProblem::rebin(const Source& source, Range wedges, Range rows, int threads, int64_t stride,
                           float* pixels) const {
  const int64_t width = std::ssize(fan_angles_), count = rows.size() * width;
  parallel_for(wedges.size(), [&](int64_t wedge) { std::fill_n(pixels + wedge * stride, count, 0.0F); });
  const std::vector<Helix::Station>& stations = helix_.stations();
  const auto rank_at = [&](double angle) {
    return std::ranges::lower_bound(stations, angle, {}, &Helix::Station::angle) - stations.begin();
  };
  const Range ranks = intersection({rank_at(helix_.wedge_angle(wedges.begin) + fan_angles_.front()) - 2,
                                    rank_at(helix_.wedge_angle(wedges.end - 1) + fan_angles_.back()) + 2},
                                   {0, std::ssize(stations)});
  // Only neighbouring views add to the same pixel, so every second part can run at once. Two terms add up alike in
  // either order.
  const std::vector<Range> parts = split(ranks, divide_up(ranks.size(), 2 * int64_t{threads}));
  for (const int64_t parity : {0, 1}) {
    parallel_for((std::ssize(parts) + 1 - parity) / 2, [&](int64_t pair) {
      const Range part = parts[2 * pair + parity];
      for (int64_t rank = part.begin; rank < part.end; ++rank) scatter_view(source, rank, wedges, rows, stride, pixels);
    });
  }
  parallel_for(wedges.size(), [&](int64_t wedge) {
    float* __restrict own = pixels + wedge * stride;
    for (int64_t at = 0; at < count; ++at) own[at] *= cosines_[rows.begin * width + at];
  });
}

int64_t HelicalProblem::scratch_bytes(const Source& source) const {
  constexpr int64_t share_bytes = 128;  // For each column: about two shares, in a vector that has grown.
  const Size3 size = helix_.wedges().size;
  return (4 * size[1] + share_bytes) * size[0] + resampling_bytes(source, size[0], size[1]);
}

}  // namespace twinvox::ct
