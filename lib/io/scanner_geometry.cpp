#include "io/scanner_geometry.h"

#include <map>
#include <pugixml.hpp>

#include "core/error.h"
#include "core/text.h"
#include "io/geometry_xml.h"
#include "io/scanner_images.h"

namespace twinvox {
namespace {

double scanner_number(const Path& path, std::string_view name, std::string_view text) {
  const std::optional<double> value = parse_number(trimmed(text));
  if (value && std::abs(*value) < 1e9) return *value;
  if (trimmed(text).empty())
    throw InputError("{} gives no {}; check that it is this scan's own file, and whole", path.string(), name);
  throw InputError("{}: {} is '{}'; write a number like 12 or 0.5", path.string(), name, excerpt(text));
}

pugi::xml_node element_named(const pugi::xml_node& within, std::string_view name) {
  return within.find_node([&](const pugi::xml_node& node) { return node.name() == name; });
}

ct::Geometry elekta_geometry(const Path& path, const pugi::xml_node& first_frame) {
  ct::Geometry geometry;
  for (pugi::xml_node frame = first_frame; !frame.empty(); frame = frame.next_sibling("Frame")) {
    // An anonymiser is known to drop letters from these names.
    const auto number = [&](std::initializer_list<const char*> names) {
      const auto* name = std::ranges::find_if(names, [&](const char* tag) { return !frame.child(tag).empty(); });
      return scanner_number(path, fmt::format("{} of frame {}", *names.begin(), geometry.views.size() + 1),
                            name == names.end() ? "" : frame.child_value(*name));
    };
    geometry.views.push_back({.gantry = wrap(number({"GantryAngle", "Angle", "antryAngle", "Gantryngle"}), 360),
                              .sid = 1000,
                              .sdd = 1536,
                              .offset_x = -number({"UCentre", "Uentre"}),
                              .offset_y = -number({"VCentre", "Ventre"})});
  }
  return geometry;
}

ct::Geometry varian_geometry(const Path& path, const pugi::xml_node& root, const std::vector<StoredImage>& images) {
  const auto number = [&](const char* name) {
    return scanner_number(path, name, element_named(root, name).child_value());
  };
  const Scanner scanner = scanner_of(images.front().path);
  ct::View fixed;
  if (scanner == Scanner::varian_obi) {
    fixed = {.sid = number("CalibratedSAD"),
             .sdd = number("CalibratedSID"),
             .offset_x = number("CalibratedDetectorOffsetX"),
             .offset_y = number("CalibratedDetectorOffsetY")};
    if (trimmed(element_named(root, "FanType").child_value()) == "HalfFan") fixed.offset_x += number("DetectorPosLat");
  } else {
    fixed = {.sid = number("SAD"), .sdd = number("SID")};
  }
  if (fixed.sid <= 0 || fixed.sdd <= 0)
    throw InputError("{} gives a source distance that is not positive; export it again", path.string());
  ct::Geometry geometry;
  for (const StoredImage& image : images) {
    if (scanner_of(image.path) != scanner)
      throw InputError("{} is of another format than the first image; narrow --regexp", image.path.string());
    const RecordedPose pose = recorded_pose(image.path);
    ct::View& view = geometry.views.emplace_back(fixed);
    view.gantry = wrap(pose.gantry, 360);
    view.offset_x += pose.offset_x;
    view.offset_y += pose.offset_y;
  }
  return geometry;
}

std::string literal_pattern(std::string_view text) {
  std::string pattern;
  for (const char letter : text) {
    if (std::string_view(".[\\()*+?{|^$").find(letter) != std::string_view::npos) pattern += '\\';
    pattern += letter;
  }
  return pattern;
}

}  // namespace

bool is_nikon_scan(const Path& path) { return lower_case(path.extension().string()) == ".xtekct"; }

NikonScan read_nikon_scan(const Path& path, Findings& findings) {
  const std::string content = read_text(path, mebibyte);
  std::map<std::string, std::string> entries;
  for (const std::string_view line : words(content, "\r\n")) {
    if (const size_t sign = line.find('='); sign != std::string_view::npos)
      entries.emplace(lower_case(trimmed(line.substr(0, sign))), trimmed(line.substr(sign + 1)));
  }
  // A comma in a pixel size cannot group thousands, so it shows how the whole file writes its numbers.
  const bool has_decimal_commas = entries["detectorpixelsizex"].find(',') != std::string::npos;
  const auto number = [&](const char* name) {
    std::string text = entries[lower_case(name)];
    if (has_decimal_commas && text.find('.') == std::string::npos) std::ranges::replace(text, ',', '.');
    return scanner_number(path, name, text);
  };
  const auto or_zero = [&](const char* name) { return entries[lower_case(name)].empty() ? 0 : number(name); };
  const auto positive = [&](const char* name) {
    if (number(name) <= 0) throw InputError("{}: {} must be above 0; export it again", path.string(), name);
    return number(name);
  };
  const double count = positive("Projections");
  if (count != std::floor(count) || count > ct::max_views)
    throw InputError("{}: Projections must be a whole number up to {}", path.string(), ct::max_views);
  for (const char* name : {"DetectorOffsetX", "DetectorOffsetY", "CentreOfRotationTop", "CentreOfRotationBottom",
                           "ObjectOffsetX", "ObjectRoll", "ObjectTilt"}) {
    if (or_zero(name) == 0) continue;
    findings.warnings.push_back(fmt::format(
        "{} sets {}, which is not applied; calibration finds the axis offset and the roll", path.string(), name));
  }
  for (const char* name : {"Scattering", "CoefX0", "CoefX2", "CoefX3", "CoefX4"}) {
    if (or_zero(name) == 0) continue;
    findings.warnings.push_back(fmt::format(
        "{} sets {}, which is not applied; see --spr for scatter and --wpc for beam hardening", path.string(), name));
  }
  const ct::View first{
      .gantry = or_zero("InitialAngle"), .sid = positive("SrcToObject"), .sdd = positive("SrcToDetector")};
  if (number("AngularStep") == 0) throw InputError("{}: AngularStep may not be 0; export it again", path.string());
  const std::string name = entries["name"].empty() ? path.stem().string() : entries["name"];
  const std::string separator = entries.contains("inputseparator") ? entries["inputseparator"] : "_";
  std::string subfolder = entries["inputfoldername"];
  std::ranges::replace(subfolder, '\\', '/');
  // It may name a drive of the scanner's computer.
  Path folder = std::filesystem::absolute(path).parent_path();
  if (std::error_code ignored; !subfolder.empty() && is_directory(folder / subfolder, ignored)) folder /= subfolder;
  return {.files = {folder, "^" + literal_pattern(name + separator) + "([0-9]+)\\.[tT][iI][fF][fF]?$", 1, true},
          .geometry = ct::circular_geometry(first, std::llround(count), count * number("AngularStep")),
          .spacing = {positive("DetectorPixelSizeX"), positive("DetectorPixelSizeY"), 1},
          .white_level = positive("WhiteLevel")};
}

ct::Geometry read_scan_geometry(const Path& path, const std::vector<StoredImage>& images) {
  if (lower_case(path.extension().string()) == ".dbf") {
    throw InputError("{} is a table of XVI before version 5; convert it with rtkelektasynergygeometry", path.string());
  }
  const File file = File::open_to_read(path);
  pugi::xml_document document;
  if (file.read_start(4096).find("<RTKThreeD") != std::string::npos || file.size() > 64 * mebibyte ||
      !document.load_file(path.c_str()))
    return read_geometry(path);
  const Scanner scanner = scanner_of(images.front().path);
  if (scanner == Scanner::varian_obi || scanner == Scanner::varian_xim) return varian_geometry(path, document, images);
  if (const pugi::xml_node frame = element_named(document, "Frame"); !frame.empty())
    return elekta_geometry(path, frame);
  if (scanner == Scanner::elekta && element_named(document, "RTKThreeDCircularGeometry").empty())
    throw InputError("{} lists no frames; give the scan's _Frames.xml, or an RTK geometry", path.string());
  return read_geometry(path);
}

}  // namespace twinvox
