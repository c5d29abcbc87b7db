#include "registration/resample/contours.h"

#include "core/error.h"
#include "core/parallel.h"
#include "numerics/statistics.h"

namespace twinvox::registration {
namespace {

/// Twice its area, along its normal.
Vec3 area_of(const Contour& contour) {
  Vec3 area;
  for (size_t at = 2; at < contour.size(); ++at)
    area = area + cross(contour[at - 1] - contour.front(), contour[at] - contour.front());
  return area;
}

/// Near to the output's own axes, and with whole parts of its voxels, so that a mask for the grid that the contours
/// were drawn on is not blurred. The third spacing is the output's.
Grid lattice_for(const Grid& output, Vec3 normal) {
  constexpr double coarsest_mm = 1;
  const auto alignment = [&](int axis) { return std::abs(dot(output.direction.column(axis), normal)); };
  const int through = std::ranges::max({0, 1, 2}, {}, alignment), first = (through + 1) % 3;
  if (alignment(through) > 1 - 1e-8) normal = output.direction.column(through);
  const Vec3 across = normalised(output.step(first) - dot(output.step(first), normal) * normal);
  const auto fine = [&](int axis) {
    return output.spacing[axis] / std::ceil(output.spacing[axis] / coarsest_mm - 1e-6);
  };
  return {.spacing = {fine(first), fine((through + 2) % 3), output.spacing[through]},
          .origin = output.origin,
          .direction = transposed({{across, cross(normal, across), normal}})};
}

/// Adds how much of each pixel lies inside some polygons, whose points are indices of the plane.
void fill_plane(const std::vector<Contour>& polygons, int64_t width, int64_t height, float* shares) {
  constexpr int lines_in_row = 5;
  std::vector<std::vector<double>> crossings(lines_in_row * height);
  for (const Contour& polygon : polygons) {
    for (size_t at = 0; at < polygon.size(); ++at) {
      const Vec3 &a = polygon[at], &b = polygon[(at + 1) % polygon.size()];
      const auto first_line = [](double y) { return std::llround(std::ceil((y + 0.5) * lines_in_row - 0.5)); };
      for (int64_t line = first_line(std::min(a.y, b.y)); line < first_line(std::max(a.y, b.y)); ++line)
        crossings[line].push_back(std::lerp(a.x, b.x, ((line + 0.5) / lines_in_row - 0.5 - a.y) / (b.y - a.y)) + 0.5);
    }
  }
  for (int64_t line = 0; line < std::ssize(crossings); ++line) {
    std::vector<double>& ends = crossings[line];
    std::ranges::sort(ends);
    for (size_t at = 0; at + 1 < ends.size(); at += 2) {
      for (auto x = static_cast<int64_t>(ends[at]); x < ends[at + 1]; ++x) {
        const double covered = std::min<double>(ends[at + 1], x + 1) - std::max<double>(ends[at], x);
        shares[line / lines_in_row * width + x] += static_cast<float>(covered / lines_in_row);
      }
    }
  }
}

}  // namespace

ContourSlices::ContourSlices(std::span<const Structure> structures, const Grid& output, const std::string& name) {
  constexpr double flat_mm = 0.05;  // Programs round the points to a hundredth of a millimetre.
  Vec3 largest, sum;
  for (const Structure& structure : structures) {
    for (const Contour& contour : structure.contours) {
      const Vec3 area = area_of(contour);
      if (norm(area) > norm(largest)) largest = area;
      sum = sum + (dot(sum, area) < 0 ? -1 : 1) * area;
    }
  }
  lattice_ = lattice_for(output, norm(largest) > 0 ? normalised(sum) : output.direction.column(2));
  const Vec3 normal = lattice_.direction.column(2);
  std::vector<double> found;
  for (const Structure& structure : structures) {
    for (const Contour& contour : structure.contours) {
      Interval span;
      for (const Vec3& point : contour) span.add(dot(point - lattice_.origin, normal));
      if (!(span.length() < 2 * flat_mm)) {
        throw InputError(
            "{}: a contour of '{}' is not flat, or not parallel with the others; export structures that "
            "are drawn on the slices of one image",
            name, structure.name);
      }
      found.push_back(span.low + span.length() / 2);
    }
  }
  std::ranges::sort(found);
  for (const double height : found) {
    if (heights_.empty() || height - heights_.back() > flat_mm) heights_.push_back(height);
  }

  // A gap that is much wider than usual, and unlike those beside it, holds slices without contours.
  std::vector<double> gaps;
  for (size_t at = 1; at < heights_.size(); ++at) gaps.push_back(heights_[at] - heights_[at - 1]);
  std::vector<double> sorted = gaps;
  const double usual = gaps.empty() ? lattice_.spacing.z : quantile_of(sorted, 0.49);
  const auto step_at = [&](int64_t at) -> std::optional<double> {
    if (at < 0 || at >= std::ssize(gaps)) return std::nullopt;
    const auto is_like = [&](int64_t other) {
      return other >= 0 && other < std::ssize(gaps) && std::abs(gaps[other] - gaps[at]) < 2 * flat_mm;
    };
    return gaps[at] < 1.5 * usual || is_like(at - 1) || is_like(at + 1) ? std::optional(gaps[at]) : std::nullopt;
  };
  const bool is_even = std::ranges::all_of(
      heights_, [&](double height) { return std::abs(std::remainder(height - heights_.front(), usual)) < usual / 10; });
  lattice_.spacing.z = is_even ? usual : std::max(usual / 8, std::ranges::min(gaps) / 2);
  const double first = heights_.empty() ? 0 : heights_.front();
  lattice_.origin = lattice_.origin + first * normal;
  for (int64_t at = 0; at < std::ssize(heights_); ++at) {
    const std::optional<double> below = step_at(at - 1), above = step_at(at);
    heights_[at] = (heights_[at] - first) / lattice_.spacing.z;
    extents_.push_back({heights_[at] - below.value_or(above.value_or(usual)) / (2 * lattice_.spacing.z),
                        heights_[at] + above.value_or(below.value_or(usual)) / (2 * lattice_.spacing.z)});
  }
}

int64_t ContourSlices::slice_at(double height) const {
  const auto found = std::ranges::lower_bound(extents_, height, {}, &Interval::high);
  return found != extents_.end() && found->low - 1e-6 <= height ? found - extents_.begin() : -1;
}

Grid ContourSlices::grid_of(const Structure& structure) const {
  const Affine to_index = inverse(index_to_world(lattice_));
  std::array<Interval, 3> spans;
  for (const Contour& contour : structure.contours) {
    for (const Vec3& point : contour) spans[0].add(to_index(point).x), spans[1].add(to_index(point).y);
    const Interval& extent = extents_[slice_of(to_index(contour.front()).z)];
    spans[2].add(extent.low), spans[2].add(extent.high);
  }
  Box box;
  for (int axis = 0; axis < 3; ++axis)
    box[axis] = {std::llround(spans[axis].low) - 2, std::llround(spans[axis].high) + 3};
  return part_of(lattice_, box);
}

int64_t ContourSlices::slice_of(double height) const {
  return std::ranges::min_element(heights_, {}, [&](double own) { return std::abs(own - height); }) - heights_.begin();
}

Samples ContourSlices::shares_of(const Structure& structure) const {
  const Grid grid = grid_of(structure);
  const Affine to_lattice = inverse(index_to_world(lattice_)), to_index = inverse(index_to_world(grid));
  std::vector<std::vector<Contour>> by_slice(heights_.size());
  for (const Contour& contour : structure.contours)
    by_slice[slice_of(to_lattice(contour.front()).z)].push_back(transformed<Vec3>(contour, to_index));
  const Samples shares(grid.samples());
  parallel_for(grid.size[2], [&](int64_t z) {
    if (const int64_t slice = slice_at(to_lattice(grid.origin).z + z); slice >= 0)
      fill_plane(by_slice[slice], grid.size[0], grid.size[1], shares.data() + z * grid.size[0] * grid.size[1]);
  });
  return shares;
}

}  // namespace twinvox::registration
