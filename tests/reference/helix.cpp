#include "tests/reference/helix.h"

namespace twinvox::reference {
namespace {

class PlainWedges {
 public:
  PlainWedges(const EvenHelix& helix, const Grid& detector, const std::vector<float>& pixels)
      : helix_(helix),
        detector_(detector),
        pixels_(pixels),
        rows_(detector.size[1]),
        step_(2 * pi / helix.views_a_turn),
        spacing_(detector.spacing.x * helix.sid / helix.sdd) {
    const double reach = helix.sid * std::sin(std::atan(-detector.origin.x / helix.sdd));
    columns_ = std::llround(2 * reach / spacing_) + 1;
    half_fan_ = std::asin(offset(columns_ - 1) / helix.sid);
    for (int64_t wedge = 0; wedge * step_ + 2 * half_fan_ < (detector.size[2] - 1) * step_; ++wedge, ++count_)
      for (int64_t row = 0; row < rows_; ++row) add_filtered_row(wedge, row);
  }

  double at(const Vec3& point) const {
    double sum = 0;
    for (int direction = 0; direction < helix_.views_a_turn / 2; ++direction) {
      double values = 0, weights = 0;
      for (int64_t wedge = direction; wedge < count_; wedge += helix_.views_a_turn / 2) {
        const double turned = half_fan_ + wedge * step_, angle = helix_.first_angle + turned;
        const double side = point.x * std::cos(angle) - point.z * std::sin(angle), fan = std::asin(side / helix_.sid);
        const double distance = helix_.sid * std::cos(fan) - point.x * std::sin(angle) - point.z * std::cos(angle);
        const double v = (point.y - helix_.feed * (turned + fan) / (2 * pi)) * helix_.sdd / std::cos(fan) / distance;
        const double row = (v - detector_.origin.y) / detector_.spacing.y, upper = std::floor(row);
        for (const double own : {upper, upper + 1}) {
          const double edge = std::abs(2 * own + 1 - rows_) / rows_;  // The paper's q.
          if (edge > 1) continue;
          const double weight =
              (1 - std::abs(row - own)) * (edge < 0.7 ? 1 : std::pow(std::cos(pi / 2 * (edge - 0.7) / 0.3), 2));
          weights += weight;
          values += weight * sample(wedge, (side - offset(0)) / spacing_, std::llround(own));
        }
      }
      sum += step_ * values / std::max(weights, 1e-3);
    }
    return sum;
  }

 private:
  double offset(int64_t column) const { return (column - (columns_ - 1) / 2.0) * spacing_; }

  /// Lagrange's cubic along a row.
  double measured(int64_t view, int64_t row, double u) const {
    const int64_t last = detector_.size[0] - 1;
    const double place = std::clamp<double>((u - detector_.origin.x) / detector_.spacing.x, 0, last);
    const auto first = static_cast<int64_t>(place) - 1;
    double sum = 0;
    for (int64_t node = first; node < first + 4; ++node) {
      double term = pixels_.at((view * rows_ + row) * (last + 1) + std::clamp<int64_t>(node, 0, last));
      for (int64_t other = first; other < first + 4; ++other)
        if (other != node) term *= (place - other) / (node - other);
      sum += term;
    }
    return sum;
  }

  void add_filtered_row(int64_t wedge, int64_t row) {
    std::vector<double> line(columns_);
    for (int64_t column = 0; column < columns_; ++column) {
      const double fan = std::asin(offset(column) / helix_.sid), place = wedge + (half_fan_ + fan) / step_;
      const double u = helix_.sdd * std::tan(fan), v = detector_.origin.y + row * detector_.spacing.y;
      const auto view = static_cast<int64_t>(place);
      line[column] = std::lerp(measured(view, row, u), measured(view + 1, row, u), place - view) *
                     std::hypot(helix_.sdd, u) / std::hypot(helix_.sdd, u, v);
    }
    for (int64_t column = 0; column < columns_; ++column) {
      double sum = line[column] / 4;
      for (int64_t other = (column + 1) % 2; other < columns_; other += 2)
        sum -= line[other] / std::pow(pi * (other - column), 2);
      filtered_.push_back(sum / spacing_);
    }
  }

  double sample(int64_t wedge, double column, int64_t row) const {
    const auto left = static_cast<int64_t>(std::floor(column));
    const auto pixel = [&](int64_t at) {
      return at >= 0 && at < columns_ ? filtered_[(wedge * rows_ + row) * columns_ + at] : 0;
    };
    return std::lerp(pixel(left), pixel(left + 1), column - left);
  }

  EvenHelix helix_;
  Grid detector_;
  const std::vector<float>& pixels_;
  int64_t rows_, columns_ = 0, count_ = 0;
  double step_, spacing_, half_fan_ = 0;
  std::vector<double> filtered_;
};

}  // namespace

std::vector<double> weighted_backprojection(const EvenHelix& helix, const Grid& detector,
                                            const std::vector<float>& pixels, const Grid& volume) {
  const PlainWedges wedges(helix, detector, pixels);
  std::vector<double> voxels;
  for (int64_t z = 0; z < volume.size[2]; ++z)
    for (int64_t y = 0; y < volume.size[1]; ++y)
      for (int64_t x = 0; x < volume.size[0]; ++x) voxels.push_back(wedges.at(volume.position(to_vector({x, y, z}))));
  return voxels;
}

}  // namespace twinvox::reference
