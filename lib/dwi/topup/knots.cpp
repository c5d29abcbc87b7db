#include "dwi/topup/knots.h"

namespace twinvox {
namespace {

/// One knot precedes the image, unless there is one for each voxel.
KnotLine stored_knots(int spacing, int count) { return {spacing, count, spacing == 1 ? 0 : -spacing}; }

SplineGrid spline_grid(const std::array<KnotLine, 3>& knots, Int3 size) {
  return {{knots[0].as_knots(), knots[1].as_knots(), knots[2].as_knots()}, size};
}

}  // namespace

KnotLine covering_knots(int voxels, int spacing) {
  return {spacing, static_cast<int>(divide_up(voxels - 1, spacing)) + 3, -spacing};
}

SplineField refitted(const SplineField& field, const std::array<KnotLine, 3>& knots, Int3 size) {
  return {knots, spline_grid(knots, size).fit(spline_grid(field.knots, size), field.coefficients)};
}

SplineField stored_form(const SplineField& field, Int3 size) {
  std::array<KnotLine, 3> knots;
  for (int axis = 0; axis < 3; ++axis) {
    const int spacing = field.knots[axis].spacing;
    knots[axis] = stored_knots(spacing, spacing == 1 ? size[axis] : size[axis] / spacing + 3);
  }
  return refitted(field, knots, size);
}

std::vector<float> field_hz(const SplineField& field, Int3 size) {
  return spline_grid(field.knots, size).apply(field.coefficients);
}

std::vector<float> spline_field(std::span<const float> coefficients, Int3 knots, Float3 knot_voxels, Int3 size) {
  constexpr float widest_voxels = 1e6;  // Keeps any header's spacing within an int.
  const auto line = [](float spacing, int count) {
    return stored_knots(static_cast<int>(clamped(std::round(spacing), 1.0F, widest_voxels)), count);
  };
  return spline_grid({line(knot_voxels.x, knots.x), line(knot_voxels.y, knots.y), line(knot_voxels.z, knots.z)}, size)
      .apply(coefficients);
}

}  // namespace twinvox
