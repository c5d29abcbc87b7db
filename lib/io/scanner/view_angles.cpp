#include "core/error.h"
#include "core/text.h"
#include "io/file/table.h"
#include "io/scanner/scanner_files.h"

namespace twinvox {

ct::Geometry geometry_at(ct::RtkView view, const std::vector<double>& angles) {
  ct::Geometry geometry;
  for (const double angle : angles) {
    view.gantry = wrap(angle, 360);
    geometry.views.emplace_back(view);
  }
  return geometry;
}

void check_angles(const std::string& name, const std::vector<double>& angles) {
  const auto odd = std::ranges::find_if_not(angles, [](double angle) { return std::abs(angle) < 1e9; });
  if (odd != angles.end()) {
    throw InputError("{} gives view {}, counted from 0, the angle {}; give the true angles with --angles", name,
                     odd - angles.begin(), *odd);
  }
  if (angles.size() > 1 && std::ranges::min(angles) == std::ranges::max(angles))
    throw InputError("{} gives every view the angle {}; give the true angles with --angles", name, angles.front());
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
  const Table table = read_table(path, 2 * ct::max_views);
  const Rows& rows = table.rows;
  bool is_numbered = rows.size() > 2 && has_width(rows, 2);
  for (size_t at = 1; is_numbered && at < rows.size(); ++at)
    is_numbered = rows[at][0] == rows[at - 1][0] + 1 && (rows[0][0] == 0 || rows[0][0] == 1);
  if (rows.size() != 1 && !has_width(rows, 1) && !is_numbered) {
    throw InputError("{} is no list of angles; write one to a line, in degrees and with a decimal point",
                     path.string());
  }
  std::vector<double> angles;
  for (const std::vector<double>& row : rows)
    angles.insert(angles.end(), row.begin() + (is_numbered ? 1 : 0), row.end());
  // "0,25", "1,25", … may be either.
  const std::string text = is_numbered ? read_text(path, 256 * mebibyte) : "";
  if (text.find(',') != std::string::npos && text.find('.') == std::string::npos)
    throw InputError("{} has two columns, or decimal commas; write one angle to a line, with a decimal point",
                     path.string());
  const std::string heading = table.headings.empty() ? "" : lower_case(table.headings.back());
  const std::vector<std::string_view> names = words(heading, " \t,;\"()[]_/");
  const auto says = [&](std::string_view unit) { return std::ranges::count(names, unit) > 0; };
  return in_degrees(path.string(), angles,
                    says("rad") || says("radians")   ? "rad"
                    : says("deg") || says("degrees") ? "deg"
                                                     : "",
                    findings);
}

}  // namespace twinvox
