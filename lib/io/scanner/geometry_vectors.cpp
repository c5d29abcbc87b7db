#include "io/scanner/geometry_vectors.h"

#include "core/error.h"
#include "core/text.h"
#include "ct/geometry/vector_table.h"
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

double first_length(const std::vector<double>& row) { return norm({row[0], row[1], row[2]}); }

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
      std::ranges::all_of(rows, [](const auto& row) { return std::abs(first_length(row) - 1) < rounding; });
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
        path.string(), first_length(rows[0]), parallel_name);
  }
  return is_asked;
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
  std::vector<ct::VectorRow> views(rows.size());
  for (size_t index = 0; index < rows.size(); ++index) std::ranges::copy(rows[index], views[index].begin());
  return ct::geometry_of_vectors(views, is_parallel, path);
}

std::string geometry_vectors(const ct::Geometry& geometry, const Grid& detector) {
  std::string text = fmt::format("# {}: x, y and z of {}, the detector's middle, the step to the next column and row\n",
                                 geometry.parallel() ? parallel_name : cone_name,
                                 geometry.parallel() ? "the rays' direction" : "the source");
  for (const ct::VectorRow& row : ct::vectors_of(geometry, detector))
    text += fmt::format("{:.15g}\n", fmt::join(row, " "));
  return text;
}

}  // namespace twinvox
