#include <map>

#include "core/error.h"
#include "core/text.h"
#include "io/scanner/scanner_files.h"

namespace twinvox {
namespace {

/// The keys of the section [XTekCT], and those before any section.
class XtekctFile {
 public:
  explicit XtekctFile(Path path) : path_(std::move(path)) {
    const std::string content = read_text(path_, mebibyte);
    bool is_in_section = true;
    for (std::string_view line : words(content, "\r\n")) {
      line = trimmed(line);
      if (line.starts_with('[')) is_in_section = lower_case(line).starts_with("[xtekct]");
      const size_t sign = line.find('=');
      if (is_in_section && sign != std::string_view::npos)
        entries_.emplace(lower_case(trimmed(line.substr(0, sign))), trimmed(line.substr(sign + 1)));
    }
  }

  const Path& path() const { return path_; }
  bool has(const char* key) const { return entries_.contains(lower_case(key)); }

  std::string text(const char* key) const {
    const auto [first, end] = entries_.equal_range(lower_case(key));
    for (auto entry = first; entry != end; ++entry) {
      if (entry->second == first->second) continue;
      throw InputError("{} gives {} twice, as '{}' and '{}'; remove the wrong line", path_.string(), key,
                       excerpt(first->second), excerpt(entry->second));
    }
    return first == end ? "" : first->second;
  }

  double number(const char* key) const {
    std::string value = text(key);
    // A comma in a pixel size cannot group thousands, so it shows how the whole file writes its numbers.
    if (text("DetectorPixelSizeX").find(',') != std::string::npos && value.find('.') == std::string::npos)
      std::ranges::replace(value, ',', '.');
    return scanner_number(path_, key, value);
  }

  double number_or(const char* key, double fallback = 0) const { return text(key).empty() ? fallback : number(key); }

  double positive(const char* key) const {
    if (number(key) <= 0) throw InputError("{}: {} must be above 0; export it again", path_.string(), key);
    return number(key);
  }

 private:
  Path path_;
  std::multimap<std::string, std::string> entries_;
};

std::string literal_pattern(std::string_view text) {
  std::string pattern;
  for (const char letter : text) {
    if (std::string_view(".[\\()*+?{|^$").find(letter) != std::string_view::npos) pattern += '\\';
    pattern += letter;
  }
  return pattern;
}

FileSeries images_of(const XtekctFile& file, const FileSeries& given) {
  FileSeries images = given;
  if (given.pattern.empty()) {
    const std::string name = file.text("Name").empty() ? file.path().stem().string() : file.text("Name");
    const std::string separator = file.has("InputSeparator") ? file.text("InputSeparator") : "_";
    images.pattern = "^" + literal_pattern(name + separator) + "([0-9]+)\\.[tT][iI][fF][fF]?$";
    images.sort_group = 1;
    images.numeric = true;
  }
  if (!given.folder.empty()) return images;
  std::string subfolder = file.text("InputFolderName");
  std::ranges::replace(subfolder, '\\', '/');
  images.folder = std::filesystem::absolute(file.path()).parent_path();
  // It may name a drive of the scanner's computer.
  if (std::error_code ignored; !subfolder.empty() && is_directory(images.folder / subfolder, ignored))
    images.folder /= subfolder;
  return images;
}

/// The scanner numbers its images from 1, and ends with the first view again. That one could stand in for a lost one.
ImageStack open_views(const XtekctFile& file, const ProjectionsRequest& request, int64_t count, Findings& findings) {
  std::vector<StoredImage> images = open_series(images_of(file, request.files), findings).images();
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
double axis_offset_in(const XtekctFile& file, double magnification) {
  const double at_detector = (file.number_or("CentreOfRotationTop") + file.number_or("CentreOfRotationBottom")) / 2;
  return file.number_or("ObjectOffsetX") != 0 ? file.number("ObjectOffsetX") : at_detector / magnification;
}

void warn_of_unused_settings(const XtekctFile& file, Findings& findings) {
  const auto warn = [&](std::string_view setting, const char* remedy) {
    findings.warn("{} sets {}, which is not applied; {}", file.path().string(), setting, remedy);
  };
  // No scan has confirmed the signs of these.
  const char* calibrate = "calibration finds the axis offset and the roll";
  for (const char* key : {"DetectorOffsetX", "DetectorOffsetY", "ObjectRoll", "ObjectTilt"}) {
    if (file.number_or(key) != 0) warn(key, calibrate);
  }
  if (file.number_or("CentreOfRotationTop") != file.number_or("CentreOfRotationBottom"))
    warn("a roll, by CentreOfRotationTop and CentreOfRotationBottom", calibrate);
  for (const char* key : {"Scattering", "CoefX0", "CoefX1", "CoefX2", "CoefX3", "CoefX4"}) {
    const double neutral = std::string_view(key) == "CoefX1" ? 1 : 0;
    if (file.number_or(key, neutral) != neutral) warn(key, "see --spr for scatter and --wpc for beam hardening");
  }
}

/// The scanner's own reconstruction leaves the axis that it found in a second file.
double recorded_axis_offset(const XtekctFile& file, double magnification, RecordedScan& scan, Findings& findings) {
  const Path& path = file.path();
  const Path later = path.parent_path() / (path.stem().string() + "_recon" + path.extension().string());
  const bool takes_later = axis_offset_in(file, magnification) == 0 && is_regular_file(later);
  const XtekctFile source = takes_later ? XtekctFile(later) : file;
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
double binning_of(const XtekctFile& file, const Size3& size, Findings& findings) {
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
  const XtekctFile file(request.geometry);
  const double count = file.positive("Projections");
  if (count != std::floor(count) || count > ct::max_views)
    throw InputError("{}: Projections must be a whole number up to {}", file.path().string(), ct::max_views);
  // The turntable turns against RTK's gantry.
  ct::RtkView first{.gantry = -file.number_or("InitialAngle"),
                    .sid = file.positive("SrcToObject"),
                    .sdd = file.positive("SrcToDetector")};
  const double step = -file.number("AngularStep"), white_level = file.positive("WhiteLevel");
  if (step == 0) throw InputError("{}: AngularStep may not be 0; export it again", file.path().string());
  const double width = file.positive("DetectorPixelSizeX"), height = file.positive("DetectorPixelSizeY");

  RecordedScan scan(open_views(file, request, std::llround(count), findings));
  const double binning = request.spacing ? 1 : binning_of(file, scan.stack.grid().size, findings);
  scan.spacing = {binning * width, binning * height, 1};
  scan.open_beam = white_level;
  first.source_x = first.offset_x = -recorded_axis_offset(file, first.magnification(), scan, findings);
  scan.geometry = ct::circular_geometry(first, std::llround(count), count * step);
  findings.corrects_first_release = true;
  return scan;
}

}  // namespace twinvox
