#include "tests/reference/fdk.h"

#include <algorithm>
#include <map>

namespace twinvox::reference {
namespace {

using View = ct::RtkView;
using Row = std::vector<double>;

Mat3 rotation_of(const View& view) {
  const double g = -radians(view.gantry), o = -radians(view.out_of_plane), i = -radians(view.in_plane);
  const Mat3 about_x{{{1, 0, 0}, {0, cos(o), -sin(o)}, {0, sin(o), cos(o)}}};
  const Mat3 about_y{{{cos(g), 0, sin(g)}, {0, 1, 0}, {-sin(g), 0, cos(g)}}};
  const Mat3 about_z{{{cos(i), -sin(i), 0}, {sin(i), cos(i), 0}, {0, 0, 1}}};
  return about_z * about_x * about_y;
}

Vec3 source_of(const View& view) {
  return transposed(rotation_of(view)) * Vec3{view.source_x, view.source_y, view.sid};
}

/// The part of a vector in the view's frame that runs across the axis.
double across_axis(const View& view, double x, double y) {
  return x * cos(radians(view.in_plane)) - y * sin(radians(view.in_plane));
}

double untilted(const View& view, double u, double v) {
  const double source = across_axis(view, view.source_x, view.source_y), distance = std::hypot(view.sid, source);
  const double l = (across_axis(view, u + view.offset_x, v + view.offset_y) - source) * view.sid / view.sdd + source;
  return l * std::abs(view.sid) / (distance - l * source / distance);
}

double fan_angle(const View& view, double length) {
  return std::atan(length / std::hypot(view.sid, across_axis(view, view.source_x, view.source_y)));
}

/// The cubic through the four samples around a place.
template <typename Sample>
double cubic_at(double place, const Sample& sample) {
  const auto first = static_cast<int64_t>(std::floor(place)) - 1;
  double sum = 0;
  for (int64_t k = first; k < first + 4; ++k) {
    double weight = 1;
    for (int64_t other = first; other < first + 4; ++other) weight *= other == k ? 1 : (place - other) / (k - other);
    sum += weight * sample(k);
  }
  return sum;
}

/// The way from each angle to the nearest other one, forwards or backwards.
Row ways_to_next(const Row& angles, double sign) {
  std::map<double, size_t> sorted;
  for (size_t view = 0; view < angles.size(); ++view) sorted[sign * angles[view]] = view;
  Row ways(angles.size());
  for (auto entry = sorted.begin(); entry != sorted.end(); ++entry) {
    const double next = std::next(entry) == sorted.end() ? sorted.begin()->first + 2 * pi : std::next(entry)->first;
    ways[entry->second] = next - entry->first;
  }
  return ways;
}

double parker(double beta, double alpha, double delta) {
  if (beta <= 2 * delta - 2 * alpha) return 2 * std::pow(std::sin(pi * beta / (4 * (delta - alpha))), 2);
  if (beta <= pi - 2 * alpha) return 2;
  return 2 * std::pow(std::sin(pi * (pi + 2 * delta - beta) / (4 * (delta + alpha))), 2);
}

double cosine_weight(const View& view, double share, double u, double v) {
  if (view.sdd == 0) return share / 2;
  const Vec3 source = source_of(view);
  const double tau = std::atan2(source.x, source.z) - radians(view.gantry);
  const double x = u + view.offset_x + (view.sdd - view.sid) * std::tan(tau), y = v + view.offset_y - view.source_y;
  const double k =
      (view.sdd / std::cos(tau) - x * std::sin(tau)) / std::hypot(view.sdd, y, x - view.sdd * std::tan(tau));
  const double radius = std::hypot(view.sid, view.source_x);
  return k * share * std::abs(view.sdd) * (norm(source) > 1.001 * radius ? radius : norm(source)) /
         (2 * view.sid * view.sid);
}

int64_t transform_length(int64_t samples) {
  for (int64_t length = 2 * samples;; ++length) {
    int64_t rest = length;
    for (int factor = 2; factor <= 13; ++factor) {
      while (rest % factor == 0) rest /= factor;
    }
    if (rest == 1) return length;
  }
}

/// The kernel is even, so its transform is a sum of cosines.
Row windowed(const Row& kernel, double cut, double (*window)(double) = nullptr) {
  if (cut == 0) return kernel;
  const auto length = static_cast<int>(kernel.size());
  const double width = std::round((std::floor(length / 2.0) + 1) * std::min(cut, 1.0));
  Row result(length);
  for (int bin = 0; bin < length; ++bin) {
    const int frequency = std::min(bin, length - bin);
    double gain = 0;
    for (int n = 0; n < length; ++n) gain += kernel[n] * std::cos(2 * pi * bin * n / length);
    gain *= window != nullptr ? window(frequency / width) : (1 + std::cos(pi * std::min(frequency / width, 1.0))) / 2;
    for (int n = 0; n < length; ++n) result[n] += gain * std::cos(2 * pi * bin * n / length) / length;
  }
  return result;
}

Row ramp_filtered(const Row& row, const Row& kernel, double pad) {
  const int64_t width = std::ssize(row), length = std::ssize(kernel), start = (length - width) / 2;
  Row extended(length), filtered(width);
  std::ranges::copy(row, extended.begin() + start);
  const auto extent = static_cast<int64_t>(pad * static_cast<double>(width));
  for (int64_t d = 1; d < extent && d <= start; ++d) {
    const double taper =
        std::pow(std::sin(pi * static_cast<double>(extent - d) / static_cast<double>(2 * extent - 2)), 0.75);
    extended[start - d] = taper * (2 * row[1] - row[d]);
    extended[start + width - 1 + d] = taper * (2 * row[width - 1] - row[width - 1 - d]);
  }
  for (int64_t from = 0; from < length; ++from) {
    if (extended[from] == 0) continue;
    for (int64_t to = 0; to < width; ++to) filtered[to] += extended[from] * kernel[std::abs(start + to - from)];
  }
  return filtered;
}

}  // namespace

Fdk::Fdk(ct::Geometry geometry, const Grid& detector, const std::vector<float>& pixels, const FdkSettings& settings)
    : geometry_(std::move(geometry)), detector_(detector) {
  std::vector<View> views(geometry_.views.size());
  std::ranges::transform(geometry_.views, views.begin(), &ct::View::rtk);
  const auto [columns, rows, count] = detector.size;
  const auto u_of = [&](int64_t column) {
    return detector.origin.x + static_cast<double>(column) * detector.spacing.x;
  };
  const auto v_of = [&](double row) { return detector.origin.y + row * detector.spacing.y; };
  const bool is_cone = views[0].sdd != 0;

  // How far to either side of the axis a row sees in every view.
  const auto reach = [&](double row) {
    std::pair<double, double> ends{-1e300, 1e300};
    for (const View& view : views) {
      const auto [low, high] =
          std::minmax({untilted(view, u_of(0), v_of(row)), untilted(view, u_of(columns - 1), v_of(row))});
      ends = {std::max(ends.first, low), std::min(ends.second, high)};
    }
    return ends;
  };
  Row angles;
  for (const View& view : views) {
    rotations_.push_back(rotation_of(view));
    angles.push_back(std::atan2(source_of(view).x, source_of(view).z));
  }
  const auto [first, last] = reach((rows - 1) / 2.0);
  const double overlap = std::min({-reach(0).first, reach(0).second, -reach(rows - 1).first, reach(rows - 1).second});
  const bool is_displaced = is_cone && std::abs(first + last) >= 0.1 * (last - first);
  const int64_t shift = is_displaced && first + last > 0 ? columns : 0;
  detector_.size[0] *= is_displaced ? 2 : 1;
  detector_.origin.x = u_of(-shift);
  // A displaced detector is filtered along level lines, which cross its middle column at its rows and beyond them.
  if (is_displaced && rows > 1) slope_ = -std::tan(radians(views[0].in_plane));
  middle_ = (u_of(0) + u_of(columns - 1)) / 2;
  const auto margin = static_cast<int64_t>(std::ceil(std::abs(slope_) * (middle_ - u_of(0)) / detector.spacing.y));
  const int64_t lines = detector_.size[1] += 2 * margin;
  detector_.origin.y = v_of(-margin);

  const Row before = ways_to_next(angles, -1), after = ways_to_next(angles, 1);
  const auto opening = std::ranges::max_element(before) - before.begin();
  const bool is_short =
      is_cone && before[opening] > 1.5 * 2 * pi / static_cast<double>(count) && before[opening] > radians(20);

  Row ramp(transform_length(detector_.size[0])), across_rows(transform_length(rows));
  ramp[0] = 1 / (4 * detector.spacing.x);
  for (size_t n = 1; n < ramp.size() / 2; n += 2)
    ramp[n] = ramp[ramp.size() - n] = -1 / (std::pow(pi * static_cast<double>(n), 2) * detector.spacing.x);
  across_rows[0] = 1;
  ramp = windowed(ramp, settings.hann, settings.window);
  across_rows = windowed(across_rows, settings.hann_y);

  filtered_.resize(detector_.samples());
  for (int64_t index = 0; index < count; ++index) {
    const View& view = views[index];
    const auto shared = [&](int64_t column, int64_t row) {
      row = std::clamp<int64_t>(row, 0, detector.size[1] - 1);
      double value = pixels[(index * detector.size[1] + row) * detector.size[0] + column];
      const double gamma = is_cone ? fan_angle(view, untilted(view, u_of(column), v_of(row))) : 0;
      if (is_displaced)
        value *= 1 + (shift > 0 ? 1 : -1) * std::sin(pi / 2 * std::clamp(gamma / fan_angle(view, overlap), -1.0, 1.0));
      if (is_short)
        value *=
            parker(std::fmod(angles[index] - angles[opening] + 4 * pi, 2 * pi), -gamma, (pi - before[opening]) / 2);
      return value;
    };
    for (int64_t row = 0; row < lines; ++row) {
      Row weighted(detector_.size[0]);
      for (int64_t column = 0; column < columns; ++column) {
        const double place = row - margin + slope_ * (u_of(column) - middle_) / detector.spacing.y;
        const double value =
            slope_ == 0 ? shared(column, row) : cubic_at(place, [&](int64_t k) { return shared(column, k); });
        weighted[column + shift] = value / std::hypot(1, slope_) *
                                   cosine_weight(view, (before[index] + after[index]) / 2, u_of(column), v_of(place));
      }
      const Row filtered = ramp_filtered(weighted, ramp, settings.pad);
      for (int64_t target = 0; target < lines; ++target) {
        const double tap = std::abs(target - row) < rows ? across_rows[std::abs(target - row)] : 0;
        double* line = &filtered_[(index * lines + target) * detector_.size[0]];
        for (size_t column = 0; tap != 0 && column < filtered.size(); ++column) line[column] += tap * filtered[column];
      }
    }
  }
}

double Fdk::at(const Vec3& point) const {
  const auto [columns, rows, count] = detector_.size;
  double sum = 0;
  for (int64_t index = 0; index < count; ++index) {
    const View& view = geometry_.views[index].rtk();
    const Vec3 rotated = rotations_[index] * point;
    const double depth = view.sdd == 0 ? 1 : (view.sid - rotated.z) / view.sid,
                 zoom = view.sdd == 0 ? 1 : view.sdd / view.sid / depth;
    const double x = view.source_x + zoom * (rotated.x - view.source_x) - view.offset_x;
    const double y = view.source_y + zoom * (rotated.y - view.source_y) - view.offset_y - slope_ * (x - middle_);
    const double u = (x - detector_.origin.x) / detector_.spacing.x, v = (y - detector_.origin.y) / detector_.spacing.y;
    for (const double row : {std::floor(v), std::floor(v) + 1}) {
      for (const double column : {std::floor(u), std::floor(u) + 1}) {
        if (depth <= 1e-3 || row < 0 || column < 0 || row >= static_cast<double>(rows) ||
            column >= static_cast<double>(columns))
          continue;
        const double pixel =
            filtered_[(index * rows + static_cast<int64_t>(row)) * columns + static_cast<int64_t>(column)];
        sum += pixel * (1 - std::abs(u - column)) * (1 - std::abs(v - row)) / (depth * depth);
      }
    }
  }
  return sum;
}

std::vector<double> Fdk::volume(const Grid& grid) const {
  std::vector<double> voxels(grid.samples());
  for (int64_t offset = 0; offset < grid.samples(); ++offset) {
    const int64_t line = offset / grid.size[0];
    voxels[offset] = at(grid.position(to_vector({offset % grid.size[0], line % grid.size[1], line / grid.size[1]})));
  }
  return voxels;
}

}  // namespace twinvox::reference
