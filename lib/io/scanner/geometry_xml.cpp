#include "io/scanner/geometry_xml.h"

#include <fmt/format.h>
#include <strings.h>

#include <numeric>
#include <pugixml.hpp>
#include <set>

#include "core/error.h"
#include "core/text.h"

namespace twinvox {
namespace {

using ct::RtkView;

constexpr int64_t max_file_bytes = gibibyte;
constexpr int max_depth = 32;

struct Parameter {
  const char* name;
  double RtkView::* value;
};

// In the order in which RTK writes them.
constexpr std::array<Parameter, 12> parameters{{{"SourceToIsocenterDistance", &RtkView::sid},
                                                {"SourceToDetectorDistance", &RtkView::sdd},
                                                {"SourceOffsetX", &RtkView::source_x},
                                                {"SourceOffsetY", &RtkView::source_y},
                                                {"ProjectionOffsetX", &RtkView::offset_x},
                                                {"ProjectionOffsetY", &RtkView::offset_y},
                                                {"InPlaneAngle", &RtkView::in_plane},
                                                {"OutOfPlaneAngle", &RtkView::out_of_plane},
                                                {"CollimationUInf", &RtkView::jaw_u_low},
                                                {"CollimationUSup", &RtkView::jaw_u_high},
                                                {"CollimationVInf", &RtkView::jaw_v_low},
                                                {"CollimationVSup", &RtkView::jaw_v_high}}};

/// <Matrix> is a check on the parameters, so it follows RTK's formula, and has none of the vectors' rounding.
std::vector<double> matrix_entries(const RtkView& view) {
  const auto [u, v, normal] = view.rotation().rows;
  const Linear depth = view.parallel() ? Linear{{}, 1} : Linear{normal, -view.sid};
  const auto row_for = [&](const Vec3& axis, double source, double offset) {
    return view.parallel() ? Linear{axis, -offset} : -view.sdd * Linear{axis, -source} + (source - offset) * depth;
  };
  std::vector<double> entries;
  for (const Linear& row : {row_for(u, view.source_x, view.offset_x), row_for(v, view.source_y, view.offset_y), depth})
    entries.insert(entries.end(), {row.slope.x + 0.0, row.slope.y + 0.0, row.slope.z + 0.0, row.offset + 0.0});
  return entries;
}

/// How many letters must be added, dropped or replaced.
size_t edit_distance(std::string_view one, std::string_view other) {
  std::vector<size_t> row(other.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : one) {
    size_t diagonal = row[0]++;
    for (size_t at = 1; at < row.size(); ++at)
      diagonal = std::exchange(row[at], std::min({row[at] + 1, row[at - 1] + 1, diagonal + (letter != other[at - 1])}));
  }
  return row.back();
}

/// The element that an unknown name was surely meant to be, if any.
std::optional<std::string_view> meant_by(const std::string& name) {
  std::vector<std::string_view> known{"GantryAngle", "RadiusCylindricalDetector"};
  for (const Parameter& parameter : parameters) known.emplace_back(parameter.name);
  const auto distance = [&](std::string_view to) { return edit_distance(name.substr(0, 64), lower_case(to)); };
  const std::string_view nearest = std::ranges::min(known, {}, distance);
  return distance(nearest) <= 2 ? std::optional(nearest) : std::nullopt;
}

/// As in RTK, each parameter is one running value: what a view sets holds for the views after it.
class Reader {
 public:
  Reader(Path path, Findings& findings)
      : path_(std::move(path)), findings_(findings), text_(File::open_to_read(path_).read_start(max_file_bytes)) {}

  ct::Geometry read() {
    pugi::xml_document document;
    const pugi::xml_parse_result parsed = document.load_buffer(text_.data(), text_.size());
    if (!parsed)
      throw InputError("{}broken XML ({}); export the geometry again", place_of(parsed.offset), parsed.description());
    const pugi::xml_node root = document.document_element();
    if (lower_case(root.name()) != "rtkthreedcirculargeometry") {
      reject(root, "<{}> starts no RTK geometry; make one with 'twinvox geometry' or an RTK converter",
             excerpt(root.name()));
    }
    if (const int version = root.attribute("version").as_int(); version != 2 && version != 3) {
      reject(root, "geometry version {} is not read, only 2 and 3; export it with a current RTK", version);
    }
    visit(root, 0);
    if (geometry_.views.empty()) reject(root, "the geometry has no <Projection>; export it again");
    if (!last_change_.empty() && view_ != geometry_.views.back().rtk()) {
      reject(last_change_, "<{}> stands after the last <Projection>, where it has no effect; move it before the first",
             last_change_.name());
    }
    return std::move(geometry_);
  }

 private:
  /// What a message starts with.
  std::string place_of(std::ptrdiff_t offset) const {
    const auto line = 1 + std::ranges::count(std::string_view(text_).substr(0, offset), '\n');
    return fmt::format("{}, line {}: ", path_.string(), line);
  }

  template <typename... Values>
  [[noreturn]] void reject(const pugi::xml_node& element, fmt::format_string<Values...> problem,
                           Values&&... values) const {
    throw InputError("{}{}", place_of(element.offset_debug()), fmt::format(problem, std::forward<Values>(values)...));
  }

  /// Once, though every view may give cause.
  void warn(const pugi::xml_node& element, const std::string& problem) {
    constexpr size_t most = 10;
    if (warned_.size() < most && warned_.insert(problem).second)
      findings_.warnings.push_back(place_of(element.offset_debug()) + problem);
  }

  void pass_over(const pugi::xml_node& element, const std::string& name) {
    const std::string_view content = trimmed(element.child_value());
    if (const auto meant = meant_by(name);
        meant || (name != "projections" && edit_distance(name.substr(0, 64), "projection") <= 2)) {
      reject(element, "<{}> is no part of a geometry; did you mean <{}>?", excerpt(element.name()),
             meant.value_or("Projection"));
    }
    if (content.empty() && !element.first_child().empty()) return;  // It only groups others.
    warn(element, fmt::format("<{}> is no part of a geometry, and has no effect", excerpt(element.name())));
  }

  void set(const pugi::xml_node& element, double RtkView::* parameter) {
    const double value = number(element, trimmed(element.child_value()));
    // A file may set a value for all views, and another within the first.
    const auto earlier = std::ranges::find(just_set_, std::pair(element.parent(), parameter));
    if (earlier != just_set_.end() && value != view_.*parameter)
      warn(element, fmt::format("<{}> is given twice, and only the second counts", element.name()));
    if (earlier == just_set_.end() && just_set_.size() < 64) just_set_.emplace_back(element.parent(), parameter);
    if (std::exchange(view_.*parameter, value) != value) last_change_ = element;
  }

  double number(const pugi::xml_node& element, std::string_view word) const {
    const std::optional<double> value = parse_number(word);
    if (value && std::abs(*value) < 1e15) return *value;
    // RTK rounds an open jaw, the largest double, up past what a double holds.
    if (word.starts_with("1.797693134862") && lower_case(element.name()).starts_with("collimation"))
      return ct::open_jaw;
    reject(element, "<{}> holds '{}'; write a finite number with a decimal point", element.name(), excerpt(word));
  }

  void visit(const pugi::xml_node& element, int depth) {
    if (depth > max_depth) reject(element, "elements nest more than {} deep; export the geometry again", max_depth);
    for (const pugi::xml_node& child : element.children()) {
      if (child.type() == pugi::node_element) visit(child, depth + 1);
    }
    const std::string name = lower_case(element.name());
    const auto* known = std::ranges::find_if(
        parameters, [&](const Parameter& each) { return strcasecmp(each.name, element.name()) == 0; });
    if (name == "projection") {
      add_view(element);
    } else if (name == "matrix") {
      matrix_.clear();
      for (const std::string_view word : words(element.child_value())) matrix_.push_back(number(element, word));
      if (matrix_.size() != 12) reject(element, "<Matrix> needs 12 numbers; correct it, or leave it out");
    } else if (name == "gantryangle" || name == "angle") {
      set(element, &RtkView::gantry);
    } else if (name == "radiuscylindricaldetector") {
      geometry_.cylinder_radius = number(element, trimmed(element.child_value()));
    } else if (known != parameters.end()) {
      set(element, known->value);
    } else if (depth > 0) {
      pass_over(element, name);
    }
    for (const pugi::xml_attribute& attribute : element.attributes()) {
      if (meant_by(lower_case(attribute.name())))
        reject(element, "{0} has no effect as an attribute; write <{0}>", attribute.name());
    }
  }

  void add_view(const pugi::xml_node& element) {
    std::vector<ct::View>& views = geometry_.views;
    for (double* angle : {&view_.gantry, &view_.in_plane, &view_.out_of_plane}) *angle = wrap(*angle, 360);
    const auto agree = [](double stated, double computed) { return std::abs(stated - computed) <= 1e-3; };
    if (!matrix_.empty() && !std::ranges::equal(matrix_, matrix_entries(view_), agree)) {
      reject(element, "the <Matrix> of view {} disagrees with its parameters; if you edited them, delete the matrices",
             views.size());
    }
    if (!views.empty() && views.front().parallel() != view_.parallel()) {
      reject(element, "parallel and cone-beam views are mixed; give every view a SourceToDetectorDistance");
    }
    if (std::ssize(views) == ct::max_views) reject(element, "more views than the limit of {}", ct::max_views);
    views.emplace_back(view_);
    matrix_.clear();
    just_set_.clear();
    last_change_ = {};
  }

  Path path_;
  Findings& findings_;
  std::string text_;
  ct::Geometry geometry_;
  RtkView view_;
  std::vector<double> matrix_;
  std::vector<std::pair<pugi::xml_node, double RtkView::*>> just_set_;  // Since the last view, each with its parent.
  pugi::xml_node last_change_;
  std::set<std::string> warned_;
};

std::string lower_case_start(const Path& path) {
  std::string start = lower_case(File::open_to_read(path).read_start(65536));
  std::erase(start, '\0');  // Of UTF-16.
  return start;
}

bool starts_as_xml(std::string_view start) {
  return start.find_first_not_of(" \t\r\n\xEF\xBB\xBF\xFE\xFF") == start.find('<');
}

}  // namespace

bool is_named_xml(const Path& path) { return lower_case(path.extension().string()) == ".xml"; }

bool is_xml(const Path& path) { return starts_as_xml(lower_case_start(path)); }

std::string start_of_xml(const Path& path) {
  if (std::string start = lower_case_start(path); starts_as_xml(start)) return start;
  throw InputError("{} is no XML file, so it holds no geometry; check that it is the right file", path.string());
}

ct::Geometry read_geometry(const Path& path, Findings& findings) {
  constexpr int64_t worth_a_look = 16 * mebibyte;
  const int64_t bytes = File::open_to_read(path).size();
  if (bytes > max_file_bytes) {
    throw InputError("{} is past the limit of 1 GiB for a geometry; check that it is the right file", path.string());
  }
  if (start_of_xml(path).find("<rtkthreed") == std::string::npos && bytes > worth_a_look)
    throw InputError("{} starts no RTK geometry; check that it is the right file", path.string());
  return Reader(path, findings).read();
}

ct::Geometry read_geometry(const Path& path) {
  Findings none;
  return read_geometry(path, none);
}

std::string geometry_xml(const ct::Geometry& geometry) {
  std::string text = "<?xml version=\"1.0\"?>\n<!DOCTYPE RTKGEOMETRY>\n<RTKThreeDCircularGeometry version=\"3\">\n";
  const auto add = [&](const char* name, double value) {
    text += fmt::format("    <{0}>{1:.15g}</{0}>\n", name, value);
  };
  std::vector<Parameter> varying;
  for (const Parameter& parameter : parameters) {
    const double first = geometry.views.front().rtk().*parameter.value;
    if (std::ranges::any_of(geometry.views,
                            [&](const ct::View& view) { return view.rtk().*parameter.value != first; })) {
      varying.push_back(parameter);
    } else if (first != RtkView().*parameter.value) {
      add(parameter.name, first);
    }
  }
  if (geometry.cylinder_radius != 0) add("RadiusCylindricalDetector", geometry.cylinder_radius);
  for (const ct::View& view : geometry.views) {
    text += "  <Projection>\n";
    add("GantryAngle", view.rtk().gantry);
    for (const Parameter& parameter : varying) add(parameter.name, view.rtk().*parameter.value);
    text += "    <Matrix>\n";
    const std::vector<double> matrix = matrix_entries(view.rtk());
    for (size_t at = 0; at < matrix.size(); at += 4)
      text += fmt::format("      {:19.15g}\n", fmt::join(std::span(matrix).subspan(at, 4), " "));
    text += "    </Matrix>\n  </Projection>\n";
  }
  return text + "</RTKThreeDCircularGeometry>\n";
}

}  // namespace twinvox
