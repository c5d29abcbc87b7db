#include "io/geometry_xml.h"

#include <strings.h>

#include <pugixml.hpp>

#include "core/error.h"
#include "core/text.h"

namespace twinvox {
namespace {

using ct::View;

constexpr int64_t max_file_bytes = gibibyte;
constexpr int max_depth = 32;

struct Parameter {
  const char* name;
  double View::* value;
};

// In the order in which RTK writes them.
constexpr std::array<Parameter, 12> parameters{{{"SourceToIsocenterDistance", &View::sid},
                                                {"SourceToDetectorDistance", &View::sdd},
                                                {"SourceOffsetX", &View::source_x},
                                                {"SourceOffsetY", &View::source_y},
                                                {"ProjectionOffsetX", &View::offset_x},
                                                {"ProjectionOffsetY", &View::offset_y},
                                                {"InPlaneAngle", &View::in_plane},
                                                {"OutOfPlaneAngle", &View::out_of_plane},
                                                {"CollimationUInf", &View::jaw_u_low},
                                                {"CollimationUSup", &View::jaw_u_high},
                                                {"CollimationVInf", &View::jaw_v_low},
                                                {"CollimationVSup", &View::jaw_v_high}}};

std::vector<double> entries_of(const PixelMap& matrix) {
  std::vector<double> entries;
  for (const Linear& row : {matrix.u, matrix.v, matrix.w})
    entries.insert(entries.end(), {row.slope.x, row.slope.y, row.slope.z, row.offset});
  return entries;
}

/// As in RTK, each parameter is one running value: what a view sets holds for the views after it.
class Reader {
 public:
  explicit Reader(Path path) : path_(std::move(path)), text_(File::open_to_read(path_).read_start(max_file_bytes)) {}

  ct::Geometry read() {
    pugi::xml_document document;
    const pugi::xml_parse_result parsed = document.load_buffer(text_.data(), text_.size());
    if (!parsed) reject(parsed.offset, fmt::format("broken XML ({}); export the geometry again", parsed.description()));
    const pugi::xml_node root = document.document_element();
    if (lower_case(root.name()) != "rtkthreedcirculargeometry") {
      reject(root.offset_debug(),
             fmt::format("<{}> starts no RTK geometry; make one with 'twinvox geometry' or an RTK converter",
                         excerpt(root.name())));
    }
    if (const int version = root.attribute("version").as_int(); version != 2 && version != 3) {
      reject(root.offset_debug(),
             fmt::format("geometry version {} is not read, only 2 and 3; export it with a current RTK", version));
    }
    visit(root, 0);
    if (geometry_.views.empty()) reject(root.offset_debug(), "the geometry has no <Projection>; export it again");
    return std::move(geometry_);
  }

 private:
  [[noreturn]] void reject(std::ptrdiff_t offset, const std::string& problem) const {
    const auto line = 1 + std::ranges::count(std::string_view(text_).substr(0, offset), '\n');
    throw InputError("{}, line {}: {}", path_.string(), line, problem);
  }

  double number(const pugi::xml_node& element, std::string_view word) const {
    const std::optional<double> value = parse_number(word);
    if (value && std::abs(*value) < 1e15) return *value;
    // RTK rounds an open jaw, the largest double, up past what a double holds.
    if (word.starts_with("1.797693134862") && lower_case(element.name()).starts_with("collimation"))
      return ct::open_jaw;
    reject(element.offset_debug(),
           fmt::format("<{}> holds '{}'; write a finite number with a decimal point", element.name(), excerpt(word)));
  }

  void visit(const pugi::xml_node& element, int depth) {
    if (depth > max_depth)
      reject(element.offset_debug(),
             fmt::format("elements nest more than {} deep; export the geometry again", max_depth));
    for (const pugi::xml_node& child : element.children()) {
      if (child.type() == pugi::node_element) visit(child, depth + 1);
    }
    const std::string name = lower_case(element.name());
    const auto value = [&] { return number(element, trimmed(element.child_value())); };
    const auto* known = std::ranges::find_if(
        parameters, [&](const Parameter& each) { return strcasecmp(each.name, element.name()) == 0; });
    if (name == "projection") {
      add_view(element);
    } else if (name == "matrix") {
      matrix_.clear();
      for (const std::string_view word : words(element.child_value())) matrix_.push_back(number(element, word));
      if (matrix_.size() != 12)
        reject(element.offset_debug(), "<Matrix> needs 12 numbers; correct it, or leave it out");
    } else if (name == "gantryangle" || name == "angle") {
      view_.gantry = value();
    } else if (name == "radiuscylindricaldetector") {
      geometry_.cylinder_radius = value();
    } else if (known != parameters.end()) {
      view_.*known->value = value();
    }
  }

  void add_view(const pugi::xml_node& element) {
    std::vector<View>& views = geometry_.views;
    for (double* angle : {&view_.gantry, &view_.in_plane, &view_.out_of_plane}) *angle = wrap(*angle, 360);
    const auto agree = [](double stated, double computed) { return std::abs(stated - computed) <= 1e-3; };
    if (!matrix_.empty() && !std::ranges::equal(matrix_, entries_of(view_.matrix()), agree)) {
      reject(
          element.offset_debug(),
          fmt::format("the <Matrix> of view {} disagrees with its parameters; if you edited them, delete the matrices",
                      views.size()));
    }
    if (!views.empty() && views.front().parallel() != view_.parallel()) {
      reject(element.offset_debug(),
             "parallel and cone-beam views are mixed; give every view a SourceToDetectorDistance");
    }
    if (std::ssize(views) == ct::max_views)
      reject(element.offset_debug(), fmt::format("more views than the limit of {}", ct::max_views));
    views.push_back(view_);
    matrix_.clear();
  }

  Path path_;
  std::string text_;
  ct::Geometry geometry_;
  View view_;
  std::vector<double> matrix_;
};

}  // namespace

ct::Geometry read_geometry(const Path& path) {
  if (File::open_to_read(path).size() > max_file_bytes) {
    throw InputError("{} is past the limit of 1 GiB for a geometry; check that it is the right file", path.string());
  }
  return Reader(path).read();
}

std::string geometry_xml(const ct::Geometry& geometry) {
  std::string text = "<?xml version=\"1.0\"?>\n<!DOCTYPE RTKGEOMETRY>\n<RTKThreeDCircularGeometry version=\"3\">\n";
  const auto add = [&](const char* name, double value) {
    text += fmt::format("    <{0}>{1:.15g}</{0}>\n", name, value);
  };
  std::vector<Parameter> varying;
  for (const Parameter& parameter : parameters) {
    const double first = geometry.views.front().*parameter.value;
    if (std::ranges::any_of(geometry.views, [&](const View& view) { return view.*parameter.value != first; })) {
      varying.push_back(parameter);
    } else if (first != View().*parameter.value) {
      add(parameter.name, first);
    }
  }
  if (geometry.cylinder_radius != 0) add("RadiusCylindricalDetector", geometry.cylinder_radius);
  for (const View& view : geometry.views) {
    text += "  <Projection>\n";
    add("GantryAngle", view.gantry);
    for (const Parameter& parameter : varying) add(parameter.name, view.*parameter.value);
    text += "    <Matrix>\n";
    const PixelMap matrix = view.matrix();
    for (const Linear& row : {matrix.u, matrix.v, matrix.w}) {
      text += fmt::format("      {:19.15g} {:19.15g} {:19.15g} {:19.15g}\n", row.slope.x + 0.0, row.slope.y + 0.0,
                          row.slope.z + 0.0, row.offset + 0.0);
    }
    text += "    </Matrix>\n  </Projection>\n";
  }
  return text + "</RTKThreeDCircularGeometry>\n";
}

}  // namespace twinvox
