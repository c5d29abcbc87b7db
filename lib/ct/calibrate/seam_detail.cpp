#include "ct/calibrate/seam_detail.h"

#include <Eigen/LU>

#include "core/parallel.h"

namespace twinvox::ct {
namespace {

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

}  // namespace

SeamDetail::SeamDetail(const LevelViews& views, const std::vector<double>& from_seam, double sigma, double movement)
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

SeamDetail SeamDetail::difference() const {
  SeamDetail result = *this;
  result.is_difference_ = true;
  return result;
}

SeamDetail::Match SeamDetail::match(const AxisPlace& axis, const AxisPlace& anchor, double most_rows) const {
  // Points fall anywhere between pixels, so that the smoothing of noise by interpolation favours no trial.
  constexpr double pitch = std::numbers::phi;
  const double middle = 0.5 * static_cast<double>(rows_ - 1), step = pitch / 2 * sigma_;
  const double reach =
      std::min(anchor[0], static_cast<double>(width_ - 1) - anchor[0]) - std::abs(anchor[1]) - sigma_ - 2;
  const double height = middle - std::abs(slope_of(anchor)) * reach / aspect_, slope = slope_of(axis);
  const auto across = static_cast<int64_t>(reach / step);
  const auto lines = static_cast<int64_t>(std::clamp(std::ceil(2 * height / pitch), 1.0, most_rows));
  double product = 0, energy = 0, sum = 0, count = 0, in_common = 0, common_energy = 0;
  for (int64_t line = 0; line < lines; ++line) {
    const double y = height * static_cast<double>(2 * line + 1 - lines) / static_cast<double>(lines);
    const double column = axis[0] + slope * y * aspect_;
    for (int64_t point = is_difference_ ? 0 : -across; point < across; ++point) {
      const double x = step * (static_cast<double>(point) + 0.5), drop = slope * x / aspect_;
      double start = at(0, column + x, middle + y - drop), end = at(1, column - x, middle + y + drop);
      if (is_difference_) {
        const double end_here = at(1, column + x, middle + y - drop),
                     start_there = at(0, column - x, middle + y + drop);
        const double here = start + end_here, there = end + start_there;
        start -= end_here, end -= start_there;
        in_common += start * here - end * there, common_energy += here * here + there * there;
      }
      product -= 2 * start * end, energy += start * start + end * end;
      sum += start + end, count += 2;
    }
  }
  // Uneven lighting adds the same to all slopes, and would pass for a shift of a smooth object.
  if (!is_difference_) product += sum * sum / count, energy -= sum * sum / count;
  if (!(product > 0)) return {};
  constexpr double least_misfit = 1e-3, related_sigmas = 3, related_rows = 3;
  const double correlation = product / energy;
  const double independent = (is_difference_ ? 1 : 2) * reach / (related_sigmas * sigma_) *
                             std::clamp(2 * height / related_rows, 1.0, static_cast<double>(lines));
  // A pattern that grows during the scan leaves a difference that resembles the sum of the ends. An object does not.
  constexpr double chance_echo = 0.4;
  const double echo = common_energy > 0 ? in_common * in_common / (common_energy * product) : 0;
  const double trust = std::clamp(2 - echo / chance_echo, 0.0, 1.0);
  return {correlation,
          -trust * independent / 2 * std::log((1 - correlation * correlation + least_misfit) / (1 + least_misfit))};
}

double SeamDetail::at(int end, double column, double row) const {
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

}  // namespace twinvox::ct
