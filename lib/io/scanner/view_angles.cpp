#include "core/error.h"
#include "core/text.h"
#include "io/file/table.h"
#include "io/scanner/scanner_files.h"

namespace twinvox {
namespace {

bool names_an_angle(std::string_view name) {
  return std::ranges::any_of(std::array{"angle", "theta", "deg", "rot"},
                             [&](const char* word) { return name.find(word) != std::string_view::npos; });
}

std::vector<double> column_of(const Rows& rows, size_t column) {
  std::vector<double> values(rows.size());
  std::ranges::transform(rows, values.begin(), [&](const std::vector<double>& row) { return row[column]; });
  return values;
}

/// Whether the first column numbers the rows, from 0 or 1.
bool counts_lines(const Rows& rows) {
  const std::vector<double> numbers = column_of(rows, 0);
  return (numbers.front() == 0 || numbers.front() == 1) &&
         std::ranges::adjacent_find(numbers, [](double one, double next) { return next != one + 1; }) == numbers.end();
}

/// As in "0,25", "1,25", which could also be numbered angles.
bool may_have_decimal_commas(const Path& path) {
  const std::string text = read_text(path, 256 * mebibyte);
  return text.find(',') != std::string::npos && text.find('.') == std::string::npos;
}

}  // namespace

void check_angles(const std::string& name, const std::vector<double>& angles) {
  const auto odd = std::ranges::find_if_not(angles, [](double angle) { return std::abs(angle) < 1e9; });
  if (odd != angles.end()) {
    throw InputError("{} gives view {}, counted from 0, the angle {}; list the true angles in a file for --angles",
                     name, odd - angles.begin(), *odd);
  }
  if (angles.size() > 1 && std::ranges::min(angles) == std::ranges::max(angles))
    throw InputError("{} gives every view the angle {}; list the true angles in a file for --angles", name,
                     angles.front());
}

std::vector<double> in_degrees(const std::string& name, std::vector<double> angles, std::string_view unit,
                               Findings& findings) {
  check_angles(name, angles);
  const std::string known = lower_case(unit);
  bool is_radians = known.starts_with("rad");
  if (known == "mrad") throw InputError("{} is in mrad; give the angles in degrees with --angles", name);
  // No scan turns by so few degrees.
  const double span = std::ranges::max(angles) - std::ranges::min(angles);
  if (!is_radians && !known.starts_with("deg") && angles.size() > 8 && span > 1.5 && span < 6.5) {
    findings.warn("the angles of {} span only {:.4g}, so they are taken as radians", name, span);
    is_radians = true;
  }
  for (double& angle : angles) angle = is_radians ? degrees(angle) : angle;
  return angles;
}

std::vector<double> read_angles(const Path& path, Findings& findings) {
  const Table table = read_table(path, 4 * ct::max_views);
  const Rows& rows = table.rows;
  const std::string heading = table.headings.empty() ? "" : lower_case(table.headings.back());
  const std::vector<std::string_view> names = words(heading, "\t,;");
  const auto named = std::ranges::find_if(names, names_an_angle);
  const bool is_named = std::ranges::count_if(names, names_an_angle) == 1 && has_width(rows, names.size());
  std::vector<double> angles;
  if (is_named) {
    angles = column_of(rows, named - names.begin());
  } else if (rows.size() == 1) {
    angles = rows.front();
  } else if (has_width(rows, 1) &&
             (heading.empty() || !counts_lines(rows) || (names.size() == 1 && named != names.end()))) {
    angles = column_of(rows, 0);
  } else if (has_width(rows, 2) && counts_lines(rows) && !may_have_decimal_commas(path)) {
    angles = column_of(rows, 1);
  } else {
    throw InputError("{} is no list of angles; write one to a line, in degrees and with a decimal point",
                     path.string());
  }
  const std::vector<std::string_view> parts = words(is_named ? *named : heading, " \t,;\"()[]_/");
  const auto unit = std::ranges::find_if(parts, [](std::string_view part) {
    return std::ranges::count(std::array{"rad", "radians", "mrad", "deg", "degrees"}, part) > 0;
  });
  return in_degrees(path.string(), angles, unit == parts.end() ? "" : *unit, findings);
}

}  // namespace twinvox
