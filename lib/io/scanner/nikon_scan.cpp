#include "core/error.h"
#include "core/text.h"
#include "io/scanner/numbered_views.h"
#include "io/scanner/scanner_files.h"

namespace twinvox {
namespace {

IniSection read_xtekct(const Path& path) { return {path, "XTekCT", "DetectorPixelSizeX"}; }

FileSeries images_of(const IniSection& file, const ProjectionsRequest& request) {
  const std::string name = file.text("Name").empty() ? file.path().stem().string() : file.text("Name");
  FileSeries images =
      numbered_tiffs(request, name + (file.has("InputSeparator") ? file.text("InputSeparator") : "_"), 0);
  if (!request.files.folder.empty()) return images;
  std::string subfolder = file.text("InputFolderName");
  std::ranges::replace(subfolder, '\\', '/');
  // It may name a drive of the scanner's computer.
  if (std::error_code ignored; !subfolder.empty() && is_directory(images.folder / subfolder, ignored))
    images.folder /= subfolder;
  return images;
}

/// The scanner numbers its images from 1, and ends with the first view again. That one could stand in for a lost one.
ImageStack open_views(const IniSection& file, const ProjectionsRequest& request, int64_t count, Findings& findings) {
  std::vector<StoredImage> images = open_series(images_of(file, request), findings).images();
  const auto [name, first] = numbered_name(images.front().path);
  const bool is_one_series = std::ranges::all_of(
      images, [&, &name = name](const StoredImage& image) { return numbered_name(image.path).first == name; });
  if (!is_one_series) return ImageStack(std::move(images));
  if (const auto gap = gap_in_numbers(images))
    throw InputError("the images of {} skip {}; copy the missing ones", file.path().string(), *gap);
  if (first == 2 && numbered_name(images.back().path).second == static_cast<double>(count + 1))
    throw InputError("the images of {} start at number 2; copy the first", file.path().string());
  if (std::ssize(images) == count + 1 && first <= 1 && request.steps.upper_crop[2] <= 0) images.pop_back();
  return ImageStack(std::move(images));
}

/// How far the axis lies from the central ray, towards higher columns.
double axis_offset_in(const IniSection& file, double magnification) {
  const double at_detector = (file.number_or("CentreOfRotationTop") + file.number_or("CentreOfRotationBottom")) / 2;
  return file.number_or("ObjectOffsetX") != 0 ? file.number("ObjectOffsetX") : at_detector / magnification;
}

void warn_of_unused_settings(const IniSection& file, Findings& findings) {
  const auto warn = [&](std::string_view setting, const char* remedy) {
    warn_unapplied(file.path(), setting, remedy, findings);
  };
  // No scan has confirmed the signs of these.
  const char* calibrate = "calibration finds the axis offset and the roll";
  for (const char* key : {"DetectorOffsetX", "DetectorOffsetY", "ObjectRoll", "ObjectTilt"}) {
    if (file.number_or(key) != 0) warn(key, calibrate);
  }
  if (file.number_or("CentreOfRotationTop") != file.number_or("CentreOfRotationBottom"))
    warn("a roll, by CentreOfRotationTop and CentreOfRotationBottom", calibrate);
  if (file.number_or("Scattering") != 0) warn("Scattering", "see --spr");
}

/// The scanner's correction of beam hardening; empty if it changes nothing.
std::vector<double> hardening_polynomial(const IniSection& file) {
  const std::vector<double> identity{0, 1, 0, 0, 0};
  std::vector<double> terms = identity;
  for (size_t power = 0; power < terms.size(); ++power)
    terms[power] = file.number_or("Scale", 1) * file.number_or(fmt::format("CoefX{}", power).c_str(), identity[power]);
  if (std::count(terms.begin() + 1, terms.end(), 0) == 4)
    throw InputError("{}: Scale, or all of CoefX1 to CoefX4, are 0; give --wpc 0,1", file.path().string());
  return terms == identity ? std::vector<double>() : terms;
}

/// The scanner's own reconstruction leaves the axis that it found in a second file.
double recorded_axis_offset(const IniSection& file, double magnification, RecordedScan& scan, Findings& findings) {
  const Path& path = file.path();
  const Path later = path.parent_path() / (path.stem().string() + "_recon" + path.extension().string());
  const bool takes_later = axis_offset_in(file, magnification) == 0 && is_regular_file(later);
  const IniSection source = takes_later ? read_xtekct(later) : file;
  if (takes_later) scan.other_inputs.push_back(later);
  warn_of_unused_settings(file, findings);
  if (takes_later) warn_of_unused_settings(source, findings);
  const double offset = axis_offset_in(source, magnification);
  findings.notes.push_back(
      offset == 0
          ? fmt::format("Axis: {} records no offset; --calibrate finds it", path.filename().string())
          : fmt::format("Axis: {:.6g} mm off centre, as {} records", offset, source.path().filename().string()));
  return offset;
}

/// How many of the detector's pixels make one of the images, along each axis.
double binning_of(const IniSection& file, const Size3& size, Findings& findings) {
  const auto columns = static_cast<double>(size[0]), rows = static_cast<double>(size[1]);
  const double width = file.number_or("DetectorPixelsX", columns), height = file.number_or("DetectorPixelsY", rows);
  if (width == columns && height == rows) return 1;
  const std::string sizes = fmt::format("the images have {} x {} pixels, and DetectorPixelsX and Y in {} say {} x {}",
                                        size[0], size[1], file.path().string(), width, height);
  const double factor = std::round(width / columns);
  const bool is_region = file.number_or("RegionPixelsX") == columns && file.number_or("RegionPixelsY") == rows;
  if (factor * columns != width || factor * rows != height || is_region) {
    throw InputError(
        "{}. Give the images' own pixel size as --newspacing, and if they were cropped unevenly --neworigin", sizes);
  }
  findings.warn("{}; they are taken as binned by {}. If they were cropped, give --newspacing", sizes, factor);
  return factor;
}

}  // namespace

RecordedScan open_nikon_scan(const ProjectionsRequest& request, Findings& findings) {
  const IniSection file = read_xtekct(request.geometry);
  const int64_t count = file.count("Projections", ct::max_views);
  // The turntable turns against RTK's gantry.
  ct::RtkView first{.gantry = -file.number_or("InitialAngle"),
                    .sid = file.positive("SrcToObject"),
                    .sdd = file.positive("SrcToDetector")};
  const double step = -file.number("AngularStep"), white_level = file.positive("WhiteLevel");
  if (step == 0) throw InputError("{}: AngularStep may not be 0; export it again", file.path().string());
  const double width = file.positive("DetectorPixelSizeX"), height = file.positive("DetectorPixelSizeY");
  note_scanner("Nikon", count, first, findings);

  RecordedScan scan(open_views(file, request, count, findings));
  const double binning = request.spacing ? 1 : binning_of(file, scan.stack.grid().size, findings);
  scan.spacing = {binning * width, binning * height, 1};
  scan.open_beam = white_level;
  scan.sense = -1;
  if (request.steps.water_polynomial.empty()) scan.water_polynomial = hardening_polynomial(file);
  // Other images have been processed since, perhaps with it.
  if (!request.steps.logarithm || scan.stack.images().front().type != PixelType::uint16) {
    for (size_t power = 0; power < scan.water_polynomial.size(); ++power) {
      if (scan.water_polynomial[power] != (power == 1 ? 1 : 0))
        warn_unapplied(file.path(), fmt::format("CoefX{}", power), "see --wpc for beam hardening", findings);
    }
    scan.water_polynomial.clear();
  }
  if (request.axis_column) warn_of_unused_settings(file, findings);
  if (!request.axis_column)
    first.source_x = first.offset_x = -recorded_axis_offset(file, first.magnification(), scan, findings);
  scan.geometry = ct::circular_geometry(first, count, static_cast<double>(count) * step);
  findings.corrects_first_release = true;
  return scan;
}

}  // namespace twinvox
