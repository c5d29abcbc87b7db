#include "core/error.h"
#include "core/text.h"
#include "io/scanner/numbered_views.h"
#include "io/scanner/scanner_files.h"

namespace twinvox {
namespace {

/// Old logs name no prefix, and that of a tall sample's part may lack the part's number.
FileSeries bruker_images(const ProjectionsRequest& request, const IniSection& log) {
  const std::string stem = log.path().stem(), given = log.text("Filename Prefix");
  const int64_t digits = log.has("Filename Index Length") ? log.count("Filename Index Length", 16) : 4;
  const FileSeries own = numbered_tiffs(request, stem, digits);
  std::error_code ignored;
  const bool has_own = exists(own.folder / fmt::format("{}{:0{}}.tif", stem, 0, digits), ignored);
  return has_own || given.empty() ? own : numbered_tiffs(request, given, digits);
}

/// In mm. Old logs round the pixel's size at the object to three digits, so the camera's comes first.
double bruker_pitch(const IniSection& log, double magnification, Findings& findings) {
  const char* at_object = "Image Pixel Size (um)";
  const std::string binning = lower_case(log.text("Camera binning"));
  const double camera = log.section("System").number_or("Camera Pixel Size (um)") *
                        parse_number(trimmed(binning.substr(0, binning.find('x')))).value_or(0) / 1000;
  const bool has_camera = camera > 0 && std::isfinite(camera);
  if (has_camera && !log.has(at_object)) return camera;
  const double pitch = log.positive(at_object) * magnification / 1000;
  if (!has_camera) return pitch;
  if (std::abs(camera / pitch - 1) < 0.01) return camera;
  findings.warn(
      "{} gives pixels of {:.4g} mm by {}, and {:.4g} by the camera's; using the first, unless --newspacing "
      "gives another",
      log.path().string(), pitch, at_object, camera);
  return pitch;
}

void warn_of_bruker_settings(const IniSection& log, int64_t rows, Findings& findings) {
  const std::string name = log.path().string();
  if (lower_case(log.text("Flat Field Correction")) == "off")
    findings.warn("{} says that the images have no flat field correction; give --flat", name);
  if (log.number_or("Image Rotation") != 0)
    warn_unapplied(log.path(), "Image Rotation", "calibration finds the roll", findings);
  const double middle = static_cast<double>(rows) / 2;
  if (const double away = std::abs(log.number_or("Optical Axis (line)", middle) - middle); away > 1) {
    warn_unapplied(log.path(), fmt::format("an Optical Axis {:g} rows from the middle", away),
                   "the edge that it counts from is unconfirmed", findings);
  }
  if (log.section("Reconstruction").number_or("Postalignment") != 0)
    warn_unapplied(log.path(), "Postalignment", "its sign is unconfirmed, and calibration finds the axis", findings);
  if (const double parts = log.number_or("Number of connected scans"); parts > 1)
    findings.warn("{} is one of {} connected scans, and the volume shows only this part of the sample", name, parts);
}

}  // namespace

RecordedScan open_bruker_scan(const ProjectionsRequest& request, Findings& findings) {
  const std::string name = request.geometry.string();
  if (lower_case(request.geometry.stem().string()).ends_with("_rec"))
    throw InputError("{} describes reconstructed slices; give the .log that lies beside the projections", name);
  const IniSection log(request.geometry, "Acquisition", "Object to Source (mm)");
  const ct::RtkView view{.sid = log.positive("Object to Source (mm)"), .sdd = log.positive("Camera to Source (mm)")};
  const std::string trajectory = log.text("Scanning Trajectory"), direction = log.text("Rotation Direction");
  if (!trajectory.empty() && lower_case(trajectory) != "round") {
    throw InputError("{} has the Scanning Trajectory '{}', and only ROUND is read; describe the orbit with --geometry",
                     name, excerpt(trajectory));
  }
  if (direction.empty()) findings.warn("{} gives no Rotation Direction, so it is taken as CC", name);
  if (!direction.empty() && lower_case(direction) != "cc" && lower_case(direction) != "cw")
    throw InputError("{}: Rotation Direction is '{}'; write CC or CW", name, excerpt(direction));
  const double step = log.positive("Rotation Step (deg)");
  const int64_t count = log.count("Number of Files", ct::max_views);
  note_scanner("Bruker", count, view, findings);

  RecordedScan scan(
      ImageStack(open_numbered_views(request, bruker_images(request, log), 0, {count - 1, count + 1}, findings)));
  const Size3& size = scan.stack.grid().size;
  has_recorded_size(request, size, log, "Number of Columns", "Number of Rows");
  const double pitch = bruker_pitch(log, view.magnification(), findings);
  scan.spacing = {pitch, pitch, 1};
  scan.open_beam = log.has("Reference Intensity")
                       ? log.positive("Reference Intensity")
                       : std::exp2(log.has("Depth (bits)") ? log.count("Depth (bits)", 32) : 16);
  if (!log.has("Reference Intensity") && !request.steps.open_beam && request.flats.empty())
    findings.warn("{} gives no Reference Intensity, so the open beam is taken as {}; --i0 gives another", name,
                  *scan.open_beam);
  scan.sense = lower_case(direction) == "cw" ? -1 : 1;
  scan.geometry = ct::circular_geometry(view, size[2], *scan.sense * step * static_cast<double>(size[2]));
  scan.is_centred = scan.is_axial = true;
  recorded_axis(request, std::nullopt, size[0], findings);
  warn_of_bruker_settings(log, size[1], findings);
  return scan;
}

}  // namespace twinvox
