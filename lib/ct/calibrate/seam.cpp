#include "ct/calibrate/seam.h"

#include <Eigen/LU>

#include "core/parallel.h"
#include "ct/calibrate/level_views.h"
#include "ct/geometry/orbit.h"

namespace twinvox::ct {
namespace {

/// The axis's column in the middle row, and how far to the side of that it is in the last row.
using AxisPlace = Eigen::Vector2d;

/// For each slot, its share in the value at the seam of its own end. Together they fit a cubic in the angle with a step
/// at the seam, through the views within `reach` of it.
std::vector<double> seam_weights(const std::vector<double>& from_seam, double reach) {
  std::vector<double> distances(from_seam.size());
  std::ranges::transform(from_seam, distances.begin(), [](double angle) { return std::abs(angle); });
  std::ranges::sort(distances);
  constexpr size_t least_views = 6, least_for_cubic = 12;
  reach = std::max(reach, 1.001 * distances[least_views - 1]);
  const bool is_cubic = distances[least_for_cubic - 1] < reach;
  const auto terms = [&](size_t slot) {
    const double x = from_seam[slot] / reach, side = 2 * slot < from_seam.size() ? 1 : -1;
    return std::abs(x) < 1 ? Eigen::Vector3d(side, x, is_cubic ? x * x * x : 0) : Eigen::Vector3d::Zero().eval();
  };
  Eigen::Matrix3d normal = 1e-9 * Eigen::Matrix3d::Identity();
  for (size_t slot = 0; slot < from_seam.size(); ++slot) normal += terms(slot) * terms(slot).transpose();
  const Eigen::Vector3d of_step = normal.inverse().col(0);
  std::vector<double> weights(from_seam.size());
  std::array<double, 2> sums{};
  for (size_t slot = 0; slot < weights.size(); ++slot)
    sums[2 * slot / weights.size()] += weights[slot] = of_step.dot(terms(slot));
  for (size_t slot = 0; slot < weights.size(); ++slot) weights[slot] /= sums[2 * slot / weights.size()];
  return weights;
}

/// The slopes across the axis at both sides of the seam, smoothed by a Gaussian.
class SeamDetail {
 public:
  /// The views are those over which a point at the detector's edge moves by `movement` sigmas.
  SeamDetail(const LevelViews& views, const std::vector<double>& from_seam, double sigma, double movement)
      : width_(views.size()[0]), rows_(views.size()[1]), aspect_(views.aspect()), sigma_(sigma) {
    constexpr double most_radians = 0.8;
    const std::vector<double> weights =
        seam_weights(from_seam, std::min(movement * sigma / (0.5 * static_cast<double>(width_)), most_radians));
    const auto reach = static_cast<int64_t>(3 * sigma);
    for (std::vector<float>& end : ends_) end.resize(width_ * rows_ + 1);
    parallel_for(2 * rows_, [&](int64_t task) {
      const int64_t end = task % 2, row = task / 2, slots = std::ssize(weights);
      std::vector<float> line(width_ + 2 * reach);
      float *const middle = &line[reach], *const slopes = &ends_[end][row * width_];
      for (int64_t slot = 0; slot < slots; ++slot) {
        if (2 * slot / slots != end || weights[slot] == 0) continue;
        for (int64_t x = 0; x < width_; ++x) middle[x] += static_cast<float>(weights[slot]) * views.line(slot, row)[x];
      }
      std::fill_n(line.begin(), reach, middle[0]);
      std::fill_n(middle + width_, reach, middle[width_ - 1]);
      for (int64_t k = 1; k <= reach; ++k) {
        const double z = static_cast<double>(k) / sigma;
        const auto tap = static_cast<float>(z * std::exp(-z * z / 2));
        for (int64_t x = 0; x < width_; ++x) slopes[x] += tap * (middle[x + k] - middle[x - k]);
      }
    });
  }

  struct Match {
    double correlation = 0;
    double evidence = 0;  ///< The logarithm of how much likelier that is if the ends are related.
  };

  /// Over what both ends see with the axis at `anchor`, so that nearby trials compare the same points.
  Match match(const AxisPlace& axis, const AxisPlace& anchor, double most_rows) const {
    // Points fall anywhere between pixels, so that the smoothing of noise by interpolation favours no trial.
    constexpr double pitch = std::numbers::phi;
    const double middle = 0.5 * static_cast<double>(rows_ - 1), step = pitch / 2 * sigma_;
    const double reach =
        std::min(anchor[0], static_cast<double>(width_ - 1) - anchor[0]) - std::abs(anchor[1]) - sigma_ - 2;
    const double height = middle - std::abs(slope_of(anchor)) * reach / aspect_, slope = slope_of(axis);
    const auto across = static_cast<int64_t>(reach / step);
    const auto lines = static_cast<int64_t>(std::clamp(std::ceil(2 * height / pitch), 1.0, most_rows));
    double product = 0, energy = 0;
    for (int64_t line = 0; line < lines; ++line) {
      const double y = height * static_cast<double>(2 * line + 1 - lines) / static_cast<double>(lines);
      const double column = axis[0] + slope * y * aspect_;
      for (int64_t point = -across; point < across; ++point) {
        const double x = step * (static_cast<double>(point) + 0.5), drop = slope * x / aspect_;
        const double start = at(0, column + x, middle + y - drop), end = at(1, column - x, middle + y + drop);
        product -= 2 * start * end, energy += start * start + end * end;
      }
    }
    if (!(product > 0)) return {};
    constexpr double least_misfit = 1e-3, related_sigmas = 3, related_rows = 3;
    const double correlation = product / energy;
    const double independent =
        2 * reach / (related_sigmas * sigma_) * std::clamp(2 * height / related_rows, 1.0, static_cast<double>(lines));
    return {correlation,
            -independent / 2 * std::log((1 - correlation * correlation + least_misfit) / (1 + least_misfit))};
  }

  double slope_of(const AxisPlace& axis) const { return axis[1] / (0.5 * static_cast<double>(rows_) * aspect_); }

 private:
  double at(int end, double column, double row) const {
    column = std::clamp(column, 0.0, static_cast<double>(width_ - 1)),
    row = std::clamp(row, 0.0, static_cast<double>(rows_ - 1));
    const auto x = static_cast<int64_t>(column), y = static_cast<int64_t>(row);
    const auto along = [&](int64_t line) {
      const float* pair = &ends_[end][line * width_ + x];
      return pair[0] + (column - static_cast<double>(x)) * (pair[1] - pair[0]);
    };
    const double upper = along(y);
    return upper + (row - static_cast<double>(y)) * (along(std::min(y + 1, rows_ - 1)) - upper);
  }

  int64_t width_, rows_;
  double aspect_, sigma_;
  std::array<std::vector<float>, 2> ends_;
};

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
    for (const double angle : angles)
      from_seam.push_back(wrap(angle - angles.front()) - overshoot - (2 * from_seam.size() < angles.size() ? 0 : pi));
    constexpr double finest = 1.5, widest_share = 1.0 / 12;
    for (double sigma = finest; sigma < widest_share * static_cast<double>(width_); sigma *= 2) {
      // More views have less noise, but an object that is wider than the detector moves faster.
      std::vector<SeamDetail>& choices = widths_.emplace_back();
      for (const double movement : {2.5, 5.0, 10.0}) choices.emplace_back(views, from_seam, sigma, movement);
    }
  }

  /// To a whole column, without a roll.
  AxisPlace search() const {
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
    return place(std::ranges::max_element(scores) - scores.begin());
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
      if (around.best() < chance_evidence || !way) continue;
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

 private:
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

  int64_t width_;
  std::vector<std::vector<SeamDetail>> widths_;
};

Calibration fit_once(const Geometry& rough, const ReducedScan& scan, bool is_near) {
  const LevelViews views(rough, scan, scan.grid().size[1]);
  Seam seam(views);
  Calibration found{.fits_roll = scan.shows_roll()};
  AxisPlace axis = seam.climb(is_near ? AxisPlace(views.axis_under({}).column, 0) : seam.search(), found.fits_roll);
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
  Calibration found = fit_once(rough, scan, false);
  // Slopes are taken along the rows of the geometry that is tried, so a round outline shows only a share of the roll
  // that is left. The secant method finds where none is.
  constexpr int most_passes = 4;
  constexpr double least_share = 0.2;
  double left = found.change.roll, moved = left, share = 1;
  for (int pass = 0; pass < most_passes && std::abs(left) > (pass == 0 ? 2 : 1) * found.deviation.roll; ++pass) {
    const Misalignment so_far = found.change;
    found = fit_once(corrected(rough, so_far), scan, true);
    share = std::clamp((left - found.change.roll) / moved, least_share, 1.0);
    left = found.change.roll, moved = left / share;
    found.change = {so_far.offset + found.change.offset + found.offset_per_roll * (moved - left), so_far.roll + moved};
  }
  found.deviation.roll /= share;
  return found;
}

}  // namespace twinvox::ct
