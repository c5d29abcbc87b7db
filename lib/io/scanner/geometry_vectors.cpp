#include "io/scanner/geometry_vectors.h"

#include "core/error.h"
#include "core/text.h"
#include "io/file/table.h"
#include "io/scanner/geometry_xml.h"

namespace twinvox {
namespace {

constexpr size_t view_numbers = 12;
constexpr const char *cone_name = "cone_vec", *parallel_name = "parallel3d_vec";

Rows rows_of_views(const Path& path) {
  Rows rows = read_table(path, view_numbers * ct::max_views).rows;
  // pandas heads the columns with their numbers.
  if (!rows.empty() && rows[0] == std::vector<double>{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11}) rows.erase(rows.begin());
  if (rows.empty()) {
    throw InputError(
        "{} is no XML file and no table of vectors, so it holds no geometry; check that it is the right file",
        path.string());
  }
  if (rows.size() == view_numbers && rows[0].size() > view_numbers + 1 && has_width(rows, rows[0].size()))
    throw InputError("{} has a column for each view; transpose it, so that each view is a row", path.string());
  const auto odd = std::ranges::find_if(rows, [](const auto& row) { return row.size() != view_numbers; });
  if (odd == rows.end()) return rows;
  throw InputError(
      "{}: row {} has {}, and a view needs 12: x, y and z of the source, of the detector's middle, and of the steps to "
      "the next column and row. Leave out any column that only counts the views",
      path.string(), odd - rows.begin() + 1, counted(std::ssize(*odd), "number"));
}

Vec3 vector_in(const std::vector<double>& row, size_t first) { return {row[first], row[first + 1], row[first + 2]}; }

/// Either kind of table can be read as the other, and would then give a wrong volume.
bool holds_parallel_beam(const Path& path, const Rows& rows, bool is_asked, Findings& findings) {
  const std::string start = lower_case(File::open_to_read(path).read_start(256));
  const std::string first_line = start.substr(0, start.find_first_of("\r\n"));
  const bool names_cone = first_line.find(cone_name) != std::string::npos;
  if (names_cone != (first_line.find(parallel_name) != std::string::npos)) {
    if (names_cone && is_asked)
      throw InputError("the first line of {} says {}, which is a cone beam; leave out --parallel", path.string(),
                       cone_name);
    return !names_cone;
  }
  constexpr double rounding = 2e-3;
  const bool has_directions =
      std::ranges::all_of(rows, [](const auto& row) { return std::abs(norm(vector_in(row, 0)) - 1) < rounding; });
  if (has_directions && !is_asked) {
    throw InputError(
        "each row of {} starts with a vector of length 1, as those of a parallel beam do. Give --parallel or, if the "
        "source is that far from the origin, start the file with the line '# {}'",
        path.string(), cone_name);
  }
  if (!has_directions && is_asked) {
    findings.warn(
        "the rows of {} start with vectors of length {:.4g}, like the places of a source, and --parallel takes them "
        "for "
        "directions. If they are, start the file with the line '# {}'",
        path.string(), norm(vector_in(rows[0], 0)), parallel_name);
  }
  return is_asked;
}

/// With u and v as the steps between pixels.
ct::ViewVectors view_in(const Path& path, const Rows& rows, size_t index, bool is_parallel) {
  constexpr double largest_number = 1e15, least_step = 1e-12, least_sine = 1e-4;
  const auto reject = [&](const char* problem) {
    throw InputError("{}, row {}: {}", path.string(), index + 1, problem);
  };
  const std::vector<double>& row = rows[index];
  if (!std::ranges::all_of(row, [](double number) { return std::abs(number) < largest_number; }))
    reject("a number is not finite, or too large; correct it");
  ct::ViewVectors view{vector_in(row, 0), vector_in(row, 3), vector_in(row, 6), vector_in(row, 9), is_parallel};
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

ct::Geometry read_any_geometry(const Path& path, bool is_parallel, Findings& findings) {
  if (is_xml(path)) {
    ct::Geometry geometry = read_geometry(path, findings);
    if (is_parallel && !geometry.parallel())
      throw InputError("{} describes a cone beam; leave out --parallel", path.string());
    return geometry;
  }
  const Rows rows = rows_of_views(path);
  is_parallel = holds_parallel_beam(path, rows, is_parallel, findings);
  const ct::ViewVectors first = view_in(path, rows, 0, is_parallel);
  const Vec3 pixel{norm(first.u), norm(first.v), 1};
  ct::Geometry geometry{.pixel_size = pixel};
  for (size_t index = 0; index < rows.size(); ++index) {
    ct::ViewVectors view = view_in(path, rows, index, is_parallel);
    view.u = 1 / pixel.x * view.u, view.v = 1 / pixel.y * view.v;
    geometry.views.emplace_back(view);
  }
  return geometry;
}

std::string geometry_vectors(const ct::Geometry& geometry, const Grid& detector) {
  if (geometry.cylinder_radius != 0)
    throw InputError("vectors describe only a flat detector; keep this geometry as XML");
  std::string text = fmt::format("# {}: x, y and z of {}, the detector's middle, the step to the next column and row\n",
                                 geometry.parallel() ? parallel_name : cone_name,
                                 geometry.parallel() ? "the rays' direction" : "the source");
  const Vec3 middle = ct::middle_index(detector);
  for (const ct::View& view : geometry.views) {
    const ViewRays rays = view.rays(detector);
    std::vector<double> row;
    for (const Vec3& vector : {rays.parallel ? normalised(rays.source) : rays.source, rays.pixel(middle.x, middle.y),
                               rays.column_step, rays.row_step}) {
      constexpr double rounding = 1e-14;  // What a sine leaves of a zero.
      for (int axis = 0; axis < 3; ++axis)
        row.push_back(std::abs(vector[axis]) > rounding * norm(vector) ? vector[axis] : 0);
    }
    text += fmt::format("{:.15g}\n", fmt::join(row, " "));
  }
  return text;
}

}  // namespace twinvox
