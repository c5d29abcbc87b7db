#include "ct/calibrate/seam.h"

#include <Eigen/LU>

#include "core/error.h"
#include "core/parallel.h"
#include "ct/calibrate/seam_detail.h"
#include "ct/geometry/orbit.h"

namespace twinvox::ct {
namespace {

/// Detail that is all noise, or moves too fast for the views, reaches this evidence somewhere by chance.
constexpr double chance_evidence = 6;
constexpr double fine_step = 0.1;  // In columns.
constexpr double all_rows = HUGE_VAL;

/// A width of detail either shows the axis or does not.
double beyond_chance(double evidence) {
  const double excess = evidence - chance_evidence;
  return std::max(excess, 0.0) + std::log1p(std::exp(-std::abs(excess)));
}

/// A function at 3 × 3 places of the axis, or at 3 if it does not roll.
class Stencil {
 public:
  Stencil(const AxisPlace& centre, double step, bool rolls, const std::function<double(const AxisPlace&)>& function)
      : step_(step), rolls_(rolls) {
    parallel_for(rolls ? 9 : 3, [&](int64_t index) {
      const int64_t across = index % 3, leaning = rolls ? index / 3 : 1;
      values_(across, leaning) = function(centre + way_to(across, leaning));
    });
    if (!rolls) values_.col(0) = values_.col(2) = (values_.col(1).array() - 1).matrix().eval();
  }

  double best() const { return values_.maxCoeff(); }
  AxisPlace best_way() const {
    Eigen::Index across = 1, leaning = 1;
    if (best() > values_(1, 1)) values_.maxCoeff(&across, &leaning);
    return way_to(across, leaning);
  }
  /// The second derivatives, negated.
  Eigen::Matrix2d curvature() const {
    const double mixed = (values_(0, 2) + values_(2, 0) - values_(0, 0) - values_(2, 2)) / 4;
    return Eigen::Matrix2d{{3 * values_(1, 1) - values_.col(1).sum(), mixed},
                           {mixed, 3 * values_(1, 1) - values_.row(1).sum()}} /
           (step_ * step_);
  }
  std::optional<AxisPlace> way_to_peak() const {
    if (!(curvature()(0, 0) > 0 && curvature().determinant() > 0)) return std::nullopt;
    AxisPlace way =
        curvature().inverse() * AxisPlace(values_(2, 1) - values_(0, 1), values_(1, 2) - values_(1, 0)) / (2 * step_);
    if (!rolls_) way[1] = 0;
    return way;
  }

 private:
  AxisPlace way_to(int64_t across, int64_t leaning) const {
    return step_ * AxisPlace(static_cast<double>(across - 1), static_cast<double>(leaning - 1));
  }

  double step_;
  bool rolls_;
  Eigen::Matrix3d values_;
};

class Seam {
 public:
  explicit Seam(const LevelViews& views) : width_(views.size()[0]) {
    const std::vector<double> angles = views.geometry().source_angles();
    const double overshoot = (wrap(angles.back() - angles.front()) - pi) / 2;
    std::vector<double> from_seam;
    from_seam.reserve(angles.size());
    for (const double angle : angles)
      from_seam.push_back(wrap(angle - angles.front()) - overshoot - (2 * from_seam.size() < angles.size() ? 0 : pi));
    constexpr double finest = 1.5, widest_share = 1.0 / 12;
    for (double sigma = finest; sigma < widest_share * static_cast<double>(width_); sigma *= 2) {
      // More views have less noise, but an object that is wider than the detector moves faster.
      std::vector<SeamDetail>& choices = widths_.emplace_back();
      for (const double movement : {2.5, 5.0, 10.0}) choices.emplace_back(views, from_seam, sigma, movement);
    }
  }

  Seam difference() const {
    Seam result = *this;
    for (std::vector<SeamDetail>& choices : result.widths_)
      for (SeamDetail& detail : choices) detail = detail.difference();
    return result;
  }

  struct Peak {
    AxisPlace axis;
    double score = 0;
    double rival = 0;  ///< The best score of another peak, or far from this one.

    bool stands_out() const { return score > 2 * rival; }
  };

  /// To a whole column, without a roll.
  Peak search() const {
    constexpr double rows = 6;
    const int64_t rim = width_ / 16;
    std::vector<double> scores(width_ - 2 * rim);
    const auto place = [&](int64_t index) { return AxisPlace(static_cast<double>(rim + index), 0); };
    parallel_for(std::ssize(scores), [&](int64_t index) {
      for (const std::vector<SeamDetail>& choices : widths_) {
        double best = 0;
        for (const SeamDetail& detail : choices)
          best = std::max(best, detail.match(place(index), place(index), rows).evidence);
        scores[index] += beyond_chance(best);
      }
    });
    const int64_t best = std::ranges::max_element(scores) - scores.begin();
    Peak peak{place(best), scores[best]};
    for (const int64_t way : {-1, 1}) {
      double valley = peak.score;
      for (int64_t index = best; index >= 0 && index < std::ssize(scores); index += way) {
        valley = std::min(valley, scores[index]);
        if (std::abs(index - best) > rim || scores[index] > valley + chance_evidence)
          peak.rival = std::max(peak.rival, scores[index]);
      }
    }
    return peak;
  }

  /// Newton's steps on ever finer stencils, or a step to a stencil's best point if that is better.
  AxisPlace climb(AxisPlace axis, bool rolls) {
    constexpr int most_moves = 12;
    constexpr double longest_steps = 8;
    for (const double step : {2.0, 0.5, fine_step}) {
      choose_views(axis);
      for (int move = 0; move < most_moves; ++move) {
        const Stencil around(axis, step, rolls, [&](const AxisPlace& trial) { return score(trial, axis); });
        AxisPlace way = around.best_way();
        if (const auto newton = around.way_to_peak()) {
          const AxisPlace held = *newton / std::max(1.0, newton->norm() / (longest_steps * step));
          if (way.isZero() && held.norm() < step / 2) {
            axis += held;
            break;
          }
          if (score(axis + held, axis) > around.best()) way = held;
        }
        if (way.isZero()) break;
        axis += way;
      }
    }
    return axis;
  }

  /// From the sharpness of the peak, and from how far the widths disagree.
  Eigen::Matrix2d variance(const AxisPlace& axis, bool rolls) const {
    const auto width = static_cast<double>(width_);
    Eigen::Matrix2d sharpness = Eigen::Matrix2d::Identity() / (width * width);
    double scatter = 0, count = 0;
    for (const std::vector<SeamDetail>& choices : widths_) {
      const Stencil around(axis, fine_step, rolls, [&](const AxisPlace& trial) {
        return choices.front().match(trial, axis, all_rows).evidence;
      });
      const std::optional<AxisPlace> way = around.way_to_peak();
      // A peak that lies further off than the detail is wide is only a flat stretch.
      if (around.best() < chance_evidence || !way || std::abs(way->x()) > choices.front().sigma()) continue;
      sharpness += around.curvature(), scatter += way->dot(around.curvature() * *way), ++count;
    }
    return std::max(1.0, scatter / ((rolls ? 2 : 1) * std::max(1.0, count - 1))) * sharpness.inverse();
  }

  /// The best correlation of a width that is well beyond chance.
  double agreement(const AxisPlace& axis) const {
    double best = 0;
    for (const std::vector<SeamDetail>& choices : widths_) {
      const SeamDetail& detail = choices.front();
      const SeamDetail::Match found = detail.match(axis, axis, all_rows);
      if (found.evidence > 1.5 * chance_evidence) best = std::max(best, found.correlation);
    }
    return best;
  }

  LevelViews::Axis line_of(const AxisPlace& axis) const { return {axis[0], widths_.front().front().slope_of(axis)}; }

  /// Puts first, for each width, the number of views that matches best.
  void choose_views(const AxisPlace& axis) {
    parallel_for(std::ssize(widths_), [&](int64_t width) {
      std::vector<SeamDetail>& choices = widths_[width];
      std::vector<double> evidence(choices.size());
      std::ranges::transform(choices, evidence.begin(),
                             [&](const SeamDetail& detail) { return detail.match(axis, axis, all_rows).evidence; });
      std::iter_swap(choices.begin(), choices.begin() + (std::ranges::max_element(evidence) - evidence.begin()));
    });
  }

  double score(const AxisPlace& axis, const AxisPlace& anchor) const {
    double sum = 0;
    for (const std::vector<SeamDetail>& choices : widths_)
      sum += beyond_chance(choices.front().match(axis, anchor, all_rows).evidence);
    return sum;
  }

 private:
  int64_t width_;
  std::vector<std::vector<SeamDetail>> widths_;
};

/// What an axis is found from.
enum class Basis { both_ends, difference };

struct Located {
  AxisPlace axis;
  Basis basis;
};

/// Stripes and lighting have symmetries of their own. So the difference between the ends says where the axis is, if it
/// can. The ends themselves are more precise if they are clean, and alone show an object that is round about the axis.
Located locate(Seam& ends, Seam& difference, bool rolls) {
  // Correlations. Stripes reach 0.8 by chance, and a single one 0.96.
  constexpr double good = 0.85, beyond_doubt = 0.97;
  const Seam::Peak moving = difference.search(), still = ends.search();
  const auto support_for = [&](const AxisPlace& axis) {
    difference.choose_views(axis);
    return difference.score(axis, axis);
  };
  const auto refuse = [] {
    return InputError(
        "this half turn does not show its axis: too little changes between its ends to tell the sample from stripes "
        "or uneven lighting. Check the flat field and the angles, or leave out --calibrate and give the axis with "
        "--proj_iso_x");
  };
  if (moving.stands_out() && moving.score > 2 * chance_evidence) {
    const AxisPlace rough = difference.climb(moving.axis, rolls);
    const double score = support_for(rough), agreement = difference.agreement(rough);
    const AxisPlace fine = ends.climb(rough, rolls);
    if (ends.score(fine, fine) > score && support_for(fine) > score / 2) return {fine, Basis::both_ends};
    // A beam that drifts leaves a trace of a round object in the difference, and that matches itself here and there.
    if (agreement < beyond_doubt && still.stands_out() && support_for(still.axis) < score / 2 &&
        ends.agreement(ends.climb(still.axis, rolls)) > beyond_doubt)
      throw refuse();
    difference.choose_views(rough);
    return {rough, Basis::difference};
  }
  const AxisPlace axis = ends.climb(still.axis, rolls);
  const double agreement = ends.agreement(axis), support = support_for(axis);
  constexpr double least_support = 2;
  const bool is_supported = support > std::max(least_support, moving.score / 2);
  if (agreement > 0 && !(still.stands_out() && agreement > (is_supported ? good : beyond_doubt))) throw refuse();
  return {axis, Basis::both_ends};
}

/// Without a basis, it searches the whole detector and chooses one. With one, the rough axis is near.
Calibration fit_once(const Geometry& rough, const ReducedScan& scan, std::optional<Basis>& basis) {
  const LevelViews views(rough, scan, scan.grid().size[1]);
  Seam ends(views), difference = ends.difference();
  const auto seam_of = [&](Basis which) -> Seam& { return which == Basis::difference ? difference : ends; };
  Calibration found{.fits_roll = scan.shows_roll()};
  const bool is_near = basis.has_value();
  const Located located =
      basis ? Located{seam_of(*basis).climb({views.axis_under({}).column, 0}, found.fits_roll), *basis}
            : locate(ends, difference, found.fits_roll);
  basis = located.basis;
  Seam& seam = seam_of(located.basis);
  AxisPlace axis = located.axis;
  Eigen::Matrix2d variance = seam.variance(axis, found.fits_roll);
  // A beamline's axis is usually upright, so a roll that is uncertain and insignificant would do more harm than good.
  constexpr double sure_columns = 0.25, significant_errors = 3;
  if (const double error = std::sqrt(variance(1, 1));
      !is_near && found.fits_roll && error > sure_columns && std::abs(axis[1]) < significant_errors * error) {
    found.fits_roll = false;
    axis = seam.climb({axis[0], 0}, false);
    variance = seam.variance(axis, false);
  }
  const auto change_at = [&](const AxisPlace& place) {
    const Misalignment change = views.change_for(seam.line_of(place));
    return Eigen::Vector2d(change.offset, change.roll);
  };
  const Eigen::Vector2d change = change_at(axis);
  Eigen::Matrix2d response;
  response << change_at(axis + AxisPlace(1, 0)) - change,
      change_at(axis + AxisPlace(0, found.fits_roll ? 1 : 0)) - change;
  variance = response * variance * response.transpose();
  found.change = {change[0], change[1]};
  found.deviation = {std::sqrt(variance(0, 0)), std::sqrt(variance(1, 1))};
  if (found.fits_roll) found.offset_per_roll = variance(0, 1) / variance(1, 1);
  found.agreement = seam.agreement(axis);
  return found;
}

}  // namespace

bool is_half_turn(const Geometry& geometry) {
  constexpr double most_degrees = 185;
  return geometry.parallel() && Orbit(geometry.source_angles()).arc() < radians(most_degrees);
}

Calibration fit_seam(const Geometry& rough, const ReducedScan& scan) {
  std::optional<Basis> basis;
  Calibration found = fit_once(rough, scan, basis);
  // Slopes are taken along the rows of the geometry that is tried, so a round outline shows only a share of the roll
  // that is left. The secant method finds where none is.
  constexpr int most_passes = 4;
  constexpr double least_share = 0.2;
  double left = found.change.roll, moved = left, share = 1;
  for (int pass = 0; pass < most_passes && std::abs(left) > (pass == 0 ? 2 : 1) * found.deviation.roll; ++pass) {
    const Misalignment so_far = found.change;
    found = fit_once(corrected(rough, so_far), scan, basis);
    share = std::clamp((left - found.change.roll) / moved, least_share, 1.0);
    left = found.change.roll, moved = left / share;
    found.change = {so_far.offset + found.change.offset + found.offset_per_roll * (moved - left), so_far.roll + moved};
  }
  found.deviation.roll /= share;
  return found;
}

}  // namespace twinvox::ct
