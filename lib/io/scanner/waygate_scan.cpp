#include "core/error.h"
#include "core/text.h"
#include "io/scanner/numbered_views.h"
#include "io/scanner/scanner_files.h"

namespace twinvox {
namespace {

/// With the empty ones, unlike words().
std::vector<std::string> tab_cells(std::string_view line) {
  std::vector<std::string> cells;
  for (size_t at = 0, end = 0; at <= line.size(); at = end + 1) {
    end = std::min(line.find('\t', at), line.size());
    cells.push_back(lower_case(trimmed(line.substr(at, end - at))));
  }
  return cells;
}

/// The angle of each image by its number. Its other columns hold dates, so read_table() cannot take it.
std::map<double, double> read_pcp(const Path& path) {
  const std::string content = read_text(path, 64 * mebibyte);
  std::vector<std::string> names;
  const auto column = [&](const char* name) { return std::ranges::find(names, name) - names.begin(); };
  std::map<double, double> angles;
  for (const std::string_view line : words(content, "\r\n")) {
    std::vector<std::string> cells = tab_cells(line);
    if (std::max(column("imgnr"), column("rotpos")) == std::ssize(names)) {
      names = cells;
    } else if (!trimmed(line).empty() && cells != names) {
      // A file that was cut off may end within an angle.
      const size_t whole = std::min<size_t>(names.size(), std::max(column("imgnr"), column("rotpos")) + 2);
      if (cells.size() < whole)
        throw InputError("{}: the line '{}' is cut short; copy the file again", path.string(), excerpt(line));
      std::ranges::replace(cells[column("rotpos")], ',', '.');
      angles[scanner_number(path, "ImgNr", cells[column("imgnr")])] =
          scanner_number(path, "RotPos", cells[column("rotpos")]);
    }
  }
  if (!angles.empty()) return angles;
  throw InputError("{} has no columns ImgNr and RotPos, separated by tabs; to use even angles, move it away",
                   path.string());
}

std::vector<double> waygate_angles(const ProjectionsRequest& request, double step, RecordedScan& scan,
                                   Findings& findings) {
  std::vector<double> angles(scan.stack.grid().size[2]);
  for (size_t at = 0; at < angles.size(); ++at) angles[at] = step * static_cast<double>(at);
  const Path protocol = Path(request.geometry).replace_extension(".pcp");
  if (!request.angles.empty() || !is_regular_file(protocol)) return angles;
  const std::map<double, double> recorded = read_pcp(protocol);
  for (size_t at = 0; at < angles.size(); ++at) {
    const auto found = recorded.find(static_cast<double>(at + 1));
    if (found == recorded.end()) {
      throw InputError("{} has no angle for image {}; copy it again or, to use even angles, move it away",
                       protocol.string(), at + 1);
    }
    angles[at] = found->second;
  }
  check_angles(protocol.string(), angles);
  findings.note("Angles: as {} records", protocol.filename().string());
  scan.other_inputs.push_back(protocol);
  return angles;
}

}  // namespace

RecordedScan open_waygate_scan(const ProjectionsRequest& request, Findings& findings) {
  const Path& path = request.geometry;
  const IniSection geometry(path, "Geometry", "VoxelSizeX"), turn = geometry.section("CT"),
                                                             image = geometry.section("Image");
  if (geometry.section("Helixscan").number_or("Active") != 0)
    throw InputError("{} is a helical scan, whose keys are unconfirmed; describe the orbit with --geometry",
                     path.string());
  ct::RtkView view{.sid = geometry.positive("FOD"), .sdd = geometry.positive("FDD")};
  const int64_t count = turn.count("NumberImages", ct::max_views);
  note_scanner("Waygate", count, view, findings);
  const double sector = turn.number("RotationSector"), voxel = geometry.positive("VoxelSizeX");
  if (sector == 0) throw InputError("{}: RotationSector may not be 0; export it again", path.string());

  std::vector<StoredImage> images =
      open_numbered_views(request, numbered_tiffs(request, path.stem().string(), 5), 1, {count, count + 2}, findings);
  // After a full turn the last image repeats the first.
  if (std::abs(sector) >= 360) images.resize(count);
  RecordedScan scan(ImageStack(std::move(images)));
  const Size3& size = scan.stack.grid().size;
  scan.spacing = {voxel * view.magnification(),
                  (geometry.has("VoxelSizeY") ? geometry.positive("VoxelSizeY") : voxel) * view.magnification(), 1};
  if (!request.steps.open_beam && request.flats.empty()) scan.open_beam = image.positive("FreeRay");
  const Vec3 pitch = request.spacing.value_or(*scan.spacing), middle = ct::middle_index(scan.stack.grid());
  std::optional<double> axis;
  if (has_recorded_size(request, size, image, "DimX", "DimY")) {
    axis = geometry.number_or("cx", middle.x) + geometry.number_or("CalibValue");
    view.offset_y = (middle.y - geometry.number_or("cy", middle.y)) * pitch.y;
  }
  view.offset_x = -recorded_axis(request, axis, size[0], findings) * pitch.x;
  scan.geometry = ct::geometry_at(view, waygate_angles(request, sector / static_cast<double>(count), scan, findings));
  scan.sense = 1;
  scan.is_centred = scan.is_axial = true;

  const IniSection axes = geometry.section("Axis");
  for (const auto& [section, key] :
       {std::pair(&geometry, "DetectorRot"), {&geometry, "Tilt"}, {&image, "Rotation"}, {&axes, "XDetector"}}) {
    if (section->number_or(key) != 0)
      warn_unapplied(path, key, "calibration finds the axis offset and the roll", findings);
  }
  return scan;
}

}  // namespace twinvox
