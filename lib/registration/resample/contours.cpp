#include "registration/resample/contours.h"

#include <numeric>
#include <optional>

#include "core/error.h"
#include "core/interval.h"
#include "core/parallel.h"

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

ContourSlices::ContourSlices(std::span<const Structure> structures, const Grid& output, const std::string& name)
    : structures_(structures) {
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
  std::vector<std::vector<double>> heights;
  for (const Structure& structure : structures) {
    std::vector<double>& own = heights.emplace_back();
    for (const Contour& contour : structure.contours) {
      Interval span;
      for (const Vec3& point : contour) span.add(dot(point - lattice_.origin, normal));
      if (!(span.length() < 2 * flat_mm)) {
        throw InputError(
            "{}: a contour of '{}' is not flat, or not parallel with the others; export structures that "
            "are drawn on the slices of one image",
            name, structure.name);
      }
      own.push_back(span.low + span.length() / 2);
    }
  }
  slices_ = slice_extents(std::move(heights), lattice_.spacing.z);
}

Grid ContourSlices::grid_of(size_t structure) const {
  const std::vector<SliceExtent>& slices = slices_[structure];
  const double first = slices.front().height;
  Interval thicknesses;
  for (const SliceExtent& slice : slices) thicknesses.add(slice.high - slice.low);
  // Slices of one thickness are the planes themselves, if they lie that far apart. Any others get finer planes.
  const double usual = std::midpoint(thicknesses.low, thicknesses.high);
  const bool is_even =
      thicknesses.length() < usual / 50 &&
      std::ranges::all_of(
          slices,
          [&](const SliceExtent& slice) { return std::abs(std::remainder(slice.height - first, usual)) < usual / 10; });
  Grid lattice = lattice_;
  lattice.spacing.z = is_even ? usual : std::max(thicknesses.low / 2, thicknesses.high / 10);
  lattice.origin = lattice.origin + first * lattice.direction.column(2);

  const Affine to_index = inverse(index_to_world(lattice));
  std::array<Interval, 3> spans;
  for (const Contour& contour : structures_[structure].contours) {
    for (const Vec3& point : contour) spans[0].add(to_index(point).x), spans[1].add(to_index(point).y);
  }
  spans[2] = {(slices.front().low - first) / lattice.spacing.z, (slices.back().high - first) / lattice.spacing.z};
  Box box;
  for (int axis = 0; axis < 3; ++axis)
    box[axis] = {std::llround(spans[axis].low) - 2, std::llround(spans[axis].high) + 3};
  return part_of(lattice, box);
}

Samples ContourSlices::shares_of(size_t structure) const {
  const std::vector<SliceExtent>& slices = slices_[structure];
  const Grid grid = grid_of(structure);
  const Affine to_index = inverse(index_to_world(grid));
  const auto slice_at = [&](const Vec3& position) -> std::optional<size_t> {
    const double height = dot(position - lattice_.origin, grid.direction.column(2));
    const auto found = std::ranges::lower_bound(slices, height, {}, &SliceExtent::high);
    return found != slices.end() && found->low - 1e-6 <= height ? std::optional(found - slices.begin()) : std::nullopt;
  };
  std::vector<std::vector<Contour>> by_slice(slices.size());
  for (const Contour& contour : structures_[structure].contours) {
    const double height = dot(contour.front() - lattice_.origin, grid.direction.column(2));
    const auto distance = [&](const SliceExtent& slice) { return std::abs(slice.height - height); };
    std::vector<Contour>& drawn = by_slice[std::ranges::min_element(slices, {}, distance) - slices.begin()];
    Contour polygon = transformed<Vec3>(contour, to_index);
    // One that is stored twice would cancel itself.
    const auto is_copy = [&](const Contour& other) {
      return std::ranges::equal(polygon, other, [](const Vec3& a, const Vec3& b) { return a.x == b.x && a.y == b.y; });
    };
    if (std::ranges::none_of(drawn, is_copy)) drawn.push_back(std::move(polygon));
  }
  const Samples shares(grid.samples());
  parallel_for(grid.size[2], [&](int64_t z) {
    if (const std::optional<size_t> slice = slice_at(grid.position(to_vector({0, 0, z}))))
      fill_plane(by_slice[*slice], grid.size[0], grid.size[1], shares.data() + z * grid.size[0] * grid.size[1]);
  });
  return shares;
}

}  // namespace twinvox::registration
