#include "ct/geometry/vector_table.h"

#include "core/error.h"

namespace twinvox::ct {
namespace {

/// With u and v as the steps between pixels.
ViewVectors view_in(const std::string& name, std::span<const VectorRow> rows, size_t index, bool is_parallel) {
  constexpr double largest_number = 1e15, least_step = 1e-12, least_sine = 1e-4;
  const auto reject = [&](const char* problem) { throw InputError("{}, row {}: {}", name, index + 1, problem); };
  const VectorRow& row = rows[index];
  if (!std::ranges::all_of(row, [](double number) { return std::abs(number) < largest_number; }))
    reject("a number is not finite, or too large; correct it");
  const auto vector = [&](size_t first) { return Vec3{row[first], row[first + 1], row[first + 2]}; };
  ViewVectors view{vector(0), vector(3), vector(6), vector(9), is_parallel};
  if (std::min(norm(view.u), norm(view.v)) < least_step ||
      norm(cross(normalised(view.u), normalised(view.v))) < least_sine)
    reject("the last six numbers span no pixel; give the step to the next column, and that to the next row");
  const Vec3 ray = is_parallel ? view.source : view.detector - view.source;
  if (!(std::abs(dot(ray, view.normal())) > least_sine * norm(ray)))
    reject("the rays do not cross the detector; check the order of the numbers");
  // Sliding the pixels along parallel rays changes nothing, and makes the detector face them.
  if (is_parallel)
    for (Vec3* step : {&view.u, &view.v}) *step = *step - dot(*step, ray) / dot(ray, ray) * ray;
  return view;
}

}  // namespace

Geometry geometry_of_vectors(std::span<const VectorRow> rows, bool is_parallel, const std::string& name) {
  const ViewVectors first = view_in(name, rows, 0, is_parallel);
  const Vec3 pixel{norm(first.u), norm(first.v), 1};
  Geometry geometry{.pixel_size = pixel};
  for (size_t index = 0; index < rows.size(); ++index) {
    ViewVectors view = view_in(name, rows, index, is_parallel);
    view.u = 1 / pixel.x * view.u, view.v = 1 / pixel.y * view.v;
    geometry.views.emplace_back(view);
  }
  return geometry;
}

std::vector<VectorRow> vectors_of(const Geometry& geometry, const Grid& detector) {
  if (geometry.cylinder_radius != 0)
    throw InputError("vectors describe only a flat detector; keep this geometry as XML");
  const Vec3 middle = middle_index(detector);
  std::vector<VectorRow> rows;
  for (const View& view : geometry.views) {
    const ViewRays rays = view.rays(detector);
    double* next = rows.emplace_back().data();
    for (const Vec3& vector : {rays.parallel ? normalised(rays.source) : rays.source, rays.pixel(middle.x, middle.y),
                               rays.column_step, rays.row_step}) {
      constexpr double rounding = 1e-14;  // What a sine leaves of a zero.
      for (int axis = 0; axis < 3; ++axis)
        *next++ = std::abs(vector[axis]) > rounding * norm(vector) ? vector[axis] : 0;
    }
  }
  return rows;
}

bool turn_to_source(Geometry& geometry) {
  const ViewVectors first = geometry.views.front().vectors();
  if (first.parallel || dot(first.normal(), first.source - first.detector) >= 0) return false;
  for (View& view : geometry.views) {
    ViewVectors vectors = view.vectors();
    vectors.v = -1 * vectors.v;
    view = View(vectors);
  }
  return true;
}

}  // namespace twinvox::ct
