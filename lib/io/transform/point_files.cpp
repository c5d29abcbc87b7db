#include "io/transform/point_files.h"

#include "core/error.h"
#include "core/text.h"
#include "io/file/json.h"
#include "io/file/sheet.h"

namespace twinvox {
namespace {

constexpr int64_t max_point_file_bytes = 256 * mebibyte;

/// Between LPS and RAS, if it says so.
Vec3 turned(const Vec3& point, bool is_ras) { return is_ras ? Vec3{-point.x, -point.y, point.z} : point; }

/// Slicer's older files have numbers for the two.
bool names_ras(const Path& path, std::string_view system) {
  const std::string name = lower_case(trimmed(system));
  if (name == "ras" || name == "0" || name == "lps" || name == "1") return name == "ras" || name == "0";
  throw InputError("{} has the coordinate system '{}'; save it from Slicer as LPS or RAS", path.string(),
                   excerpt(system));
}

/// Calls `visit(position, is_ras)` for each control point that has been placed.
template <typename Visit>
void each_control_point(const Path& path, Json& file, Visit visit) {
  for (Json& markup : file.at("markups")) {
    const std::string type = markup.value("type", "");
    if (type == "ROI" || type == "Plane")
      throw InputError("{} holds a markup of the type {}, which is more than its points; save a point list",
                       path.string(), type);
    const Json units = markup.value("coordinateUnits", Json("mm"));
    if ((units.is_array() ? units.at(0) : units) != "mm")
      throw InputError("{} has other units than mm; save it in mm", path.string());
    const bool is_ras = names_ras(path, markup.value("coordinateSystem", "LPS"));
    markup.erase("measurements");  // They would be out of date.
    if (!markup.contains("controlPoints")) continue;
    for (Json& point : markup.at("controlPoints")) {
      if (point.value("positionStatus", "defined") == "defined") visit(point.at("position"), is_ras);
    }
  }
}

PointFile read_markups(const Path& path, const std::string& text) {
  constexpr int deepest = 64;
  try {
    Json file = Json::parse(text, [&](int depth, Json::parse_event_t, Json&) {
      if (depth > deepest)
        throw InputError("{} is nested over {} deep; save it from Slicer again", path.string(), deepest);
      return true;
    });
    std::vector<Vec3> points;
    each_control_point(path, file, [&](const Json& position, bool is_ras) {
      points.push_back(turned({position.at(0), position.at(1), position.at(2)}, is_ras));
    });
    return {points, [path, file](std::span<const Vec3> moved) mutable {
              each_control_point(path, file, [next = moved.begin()](Json& position, bool is_ras) mutable {
                const Vec3 point = turned(*next++, is_ras);
                position = {point.x, point.y, point.z};
              });
              return json_text(file, 4);
            }};
  } catch (const Json::exception& error) {
    throw InputError("{} is no markups file of Slicer ({}); save it again", path.string(), printable(error.what()));
  }
}

/// Which cells of a table's rows hold a point.
struct PointColumns {
  char separator = ',';
  std::array<size_t, 3> places{0, 1, 2};
  std::string_view letters;  ///< Their names, if they have any.
  bool is_ras = false;
  std::string head;  ///< The lines above the points.
  size_t fewest_cells = 0, most_cells = SIZE_MAX;
};

std::vector<SheetRow> rows_of(std::string_view text, char separator) {
  std::vector<SheetRow> rows;
  SheetReader reader(text, separator);
  while (std::optional<SheetRow> row = reader.next()) {
    if (separator == ' ') row->width = row->cells.size();
    rows.push_back(std::move(*row));
  }
  return rows;
}

/// From a line that names the three coordinates.
std::optional<PointColumns> columns_named_in(std::string_view line) {
  if (line.starts_with('#')) line.remove_prefix(1);  // As NumPy writes a heading.
  for (const char separator : {',', ';', '\t', ' '}) {
    std::vector<SheetRow> rows = rows_of(line, separator);
    if (rows.empty()) continue;
    std::vector<std::string>& names = rows.front().cells;
    for (std::string& name : names) name = lower_case(name);
    for (const std::string_view letters : {"xyz", "lps", "ras"}) {
      PointColumns columns{.separator = separator, .letters = letters, .is_ras = letters == "ras"};
      // Blanks leave no trace of an empty cell.
      columns.fewest_cells = separator == ' ' ? names.size() : 0;
      columns.most_cells = rows.front().width;
      for (int axis = 0; axis < 3; ++axis)
        columns.places[axis] = std::ranges::find(names, letters.substr(axis, 1)) - names.begin();
      if (std::ranges::max(columns.places) < names.size()) return columns;
    }
  }
  return std::nullopt;
}

std::string row_text(const SheetRow& row, char separator) {
  std::string text;
  for (size_t at = 0; at < row.width; ++at) {
    const std::string cell = at < row.cells.size() ? row.cells[at] : "";
    const bool is_quoted = cell.find_first_of(std::string{separator, '"', '\r', '\n'}) != std::string::npos;
    text += is_quoted ? '"' + with_escapes(cell, {{'"', "\"\""}}) + '"' : cell;
    text += at + 1 < row.width ? separator : '\n';
  }
  return text;
}

/// `first_line` is the number that the body's first line has in the file.
PointFile read_rows(const Path& path, std::string_view body, int64_t first_line, const PointColumns& columns) {
  std::vector<SheetRow> rows = rows_of(body, columns.separator);
  std::erase_if(rows, [&](const SheetRow& row) {
    const bool has_point = columns.places[0] < row.cells.size() && parse_number(row.cells[columns.places[0]]);
    return (row.cells.front() == "#" && columns.separator == ' ') ||
           (row.cells.front().starts_with("# ") && !has_point);
  });
  std::vector<Vec3> points;
  bool has_decimal_commas = false;
  for (SheetRow& row : rows) {
    const auto reject = [&](const std::string& problem) {
      throw InputError("{}, line {}: {}", path.string(), first_line + row.line - 1, problem);
    };
    if (row.has_open_quote) reject("a quote is not closed; close it");
    if (row.cells.size() > columns.most_cells) {
      reject(
          "it has more cells than there are columns. Name every column, put names with blanks in quotes, and "
          "write decimal points");
    }
    if (row.cells.size() < columns.fewest_cells) reject("it has fewer cells than there are columns; fill them all");
    Vec3& point = points.emplace_back();
    for (int axis = 0; axis < 3; ++axis) {
      std::string cell = columns.places[axis] < row.cells.size() ? row.cells[columns.places[axis]] : "";
      has_decimal_commas |= cell.find(',') != std::string::npos;
      std::ranges::replace(cell, ',', '.');
      const std::optional<double> number = parse_number(cell);
      if (!number) reject(fmt::format("'{}' is not a coordinate; give each point three numbers", excerpt(cell)));
      point[axis] = *number;
    }
    point = turned(point, columns.is_ras);
  }
  return {points, [=](std::span<const Vec3> moved) {
            std::string text = columns.head;
            for (size_t at = 0; at < rows.size(); ++at) {
              SheetRow row = rows[at];
              for (int axis = 0; axis < 3; ++axis) {
                std::string& cell = row.cells[columns.places[axis]];
                cell = fmt::format("{:.6f}", turned(moved[at], columns.is_ras)[axis] + 0.0);
                if (has_decimal_commas) std::ranges::replace(cell, '.', ',');
              }
              text += row_text(row, columns.separator);
            }
            return text;
          }};
}

/// Takes lines off a text, and counts them.
struct Lines {
  std::string_view rest;
  int64_t number = 1;  ///< Of the first line of the rest.

  std::string_view next() {
    const std::string_view line = rest.substr(0, rest.find_first_of("\r\n"));
    rest.remove_prefix(std::min(rest.size(), line.size() + (rest.substr(line.size()).starts_with("\r\n") ? 2 : 1)));
    ++number;
    return line;
  }
  std::string_view next_filled() {
    std::string_view line;
    while (line.empty() && !rest.empty()) line = trimmed(next());
    return line;
  }
};

/// The value in a line such as "# CoordinateSystem = RAS", as Slicer writes it.
std::optional<std::string> system_named_in(std::string_view line) {
  const std::vector<std::string_view> parts = words(line, "#=:,; \t");
  return parts.size() > 1 && lower_case(parts[0]) == "coordinatesystem" ? std::optional<std::string>(parts[1])
                                                                        : std::nullopt;
}

/// Whether the lines above columns named x, y and z put them in RAS.
bool is_ras_by_title(const Path& path, std::string_view title) {
  for (const std::string_view line : words(title, "\n")) {
    if (const std::optional<std::string> system = system_named_in(line)) return names_ras(path, *system);
  }
  if (std::ranges::count(words(title, "#=:,;.()[]\" \t\n"), "RAS") == 0) return false;
  throw InputError("{} speaks of RAS, but x, y and z would be LPS; name its columns r, a, s or else l, p, s",
                   path.string());
}

PointFile read_fiducials(const Path& path, const std::string& text) {
  PointColumns columns{.places = {1, 2, 3}};
  std::string system = "none";
  Lines lines{text};
  for (Lines ahead = lines; !ahead.rest.empty(); lines = ahead) {
    const std::string_view line = ahead.next_filled();
    if (!line.starts_with('#')) break;
    columns.head += std::string(line) + "\n";
    const std::vector<std::string_view> parts = words(line, "#=, \t");
    const std::string key = parts.size() > 1 ? lower_case(parts[0]) : "";
    system = system_named_in(line).value_or(system);
    if (const auto named = columns_named_in(line.substr(line.find('=') + 1)); named && key == "columns")
      columns.places = named->places;
  }
  columns.is_ras = names_ras(path, system);
  return read_rows(path, lines.rest, lines.number, columns);
}

/// Rows of three numbers, which blanks or else any one separator part.
PointFile read_bare_rows(const Path& path, const Lines& lines, const std::string& head) {
  std::string body(lines.rest);
  std::ranges::replace(body, '\t', ' ');
  const std::string_view first = Lines{body}.next_filled();
  const bool has_commas = words(first, " ").size() != 3 || first.find(", ") != std::string_view::npos;
  const char separator = first.find(';') != std::string_view::npos ? ';' : has_commas ? ',' : ' ';
  return read_rows(
      path, body, lines.number,
      {.separator = separator, .head = head.empty() ? fmt::format("x{0}y{0}z\n", separator) : head, .most_cells = 3});
}

/// Also returns the index of the first voxel, if the points are indices.
std::pair<PointFile, std::optional<double>> read_any_points(const Path& path) {
  constexpr int most_title_lines = 100;
  const std::string text = read_text(path, max_point_file_bytes), extension = lower_case(path.extension().string());
  if (extension == ".json") return {read_markups(path, text), std::nullopt};
  if (extension == ".fcsv") return {read_fiducials(path, text), std::nullopt};
  Lines lines{text};
  std::string head;
  for (int title = 0; title < most_title_lines && !lines.rest.empty(); ++title) {
    const std::string_view line = lines.next();
    head += std::string(line) + "\n";
    if (const std::string kind = lower_case(trimmed(line)); kind == "point" || kind == "index") {
      const std::string count(lines.next_filled());
      const PointFile file = read_bare_rows(path, lines, "point\n" + count + "\n");
      if (parse_number(count) != file.points.size()) {
        throw InputError("{} announces '{}' points, and has {}; correct its second line", path.string(), excerpt(count),
                         file.points.size());
      }
      return {file, kind == "index" ? std::optional(0.0) : std::nullopt};
    }
    if (std::optional<PointColumns> columns = columns_named_in(line)) {
      columns->head = head;
      if (columns->letters == "xyz")
        columns->is_ras = is_ras_by_title(path, head.substr(0, head.size() - line.size() - 1));
      return {read_rows(path, lines.rest, lines.number, *columns), std::nullopt};
    }
  }
  if (const auto cells = words(Lines{text}.next_filled(), " \t,;\""); !cells.empty() && !parse_number(cells.front()))
    throw InputError("{} has no columns named x, y and z; name them so, for positions in mm and LPS", path.string());
  return {read_bare_rows(path, {text}, ""), 1.0};
}

}  // namespace

bool names_points(const Path& path) {
  return std::ranges::count(std::array{".csv", ".tsv", ".txt", ".pts", ".fcsv", ".json"},
                            lower_case(path.extension().string())) > 0;
}

PointFile read_points(const Path& path, const std::optional<Grid>& voxels) {
  auto [file, first_index] = read_any_points(path);
  if (file.points.empty()) throw InputError("{} holds no points; check the name", path.string());
  if (first_index && !voxels) {
    throw InputError("{} {}, give their image as --voxels-of", path.string(),
                     *first_index == 0 ? "holds indices of voxels; to use them"
                                       : "does not say what its numbers are. For mm and LPS, add the first line x,y,z; "
                                         "for voxels counted from 1, as DIR-Lab's");
  }
  if (!first_index && voxels) throw InputError("{} holds positions in mm; leave out --voxels-of", path.string());
  for (Vec3& point : file.points) {
    if (first_index) point = voxels->position(point - *first_index * Vec3{1, 1, 1});
  }
  return file;
}

}  // namespace twinvox
