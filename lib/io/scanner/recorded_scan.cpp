#include "io/scanner/recorded_scan.h"

#include "core/error.h"
#include "core/text.h"
#include "ct/geometry/vector_table.h"
#include "io/hdf5/hdf5_files.h"
#include "io/image/formats.h"
#include "io/scanner/geometry_vectors.h"
#include "io/scanner/geometry_xml.h"
#include "io/scanner/scanner_files.h"
#include "io/scanner/scanner_images.h"

namespace twinvox {
namespace {

ct::Geometry elekta_geometry(const Path& path, const pugi::xml_node& first_frame) {
  ct::Geometry geometry;
  for (pugi::xml_node frame = first_frame; !frame.empty(); frame = frame.next_sibling("Frame")) {
    // An anonymiser is known to drop letters from these names.
    const auto number = [&](std::initializer_list<const char*> names) {
      const auto* name = std::ranges::find_if(names, [&](const char* tag) { return !frame.child(tag).empty(); });
      return scanner_number(path, fmt::format("{} of frame {}", *names.begin(), geometry.views.size() + 1),
                            name == names.end() ? "" : frame.child_value(*name));
    };
    geometry.views.emplace_back(
        ct::RtkView{.gantry = wrap(number({"GantryAngle", "Angle", "antryAngle", "Gantryngle"}), 360),
                    .sid = 1000,
                    .sdd = 1536,
                    .offset_x = -number({"UCentre", "Uentre"}),
                    .offset_y = -number({"VCentre", "Ventre"})});
  }
  return geometry;
}

ct::Geometry obi_geometry(const Path& path, const pugi::xml_node& root, const ImageStack& stack) {
  const auto number = [&](const char* name) {
    return scanner_number(path, name, element_named(root, name).child_value());
  };
  ct::RtkView view = varian_distances(path, root, "CalibratedSAD", "CalibratedSID");
  view.offset_x = number("CalibratedDetectorOffsetX");
  view.offset_y = number("CalibratedDetectorOffsetY");
  if (trimmed(element_named(root, "FanType").child_value()) == "HalfFan") view.offset_x += number("DetectorPosLat");
  require_one_format(stack);
  ct::Geometry geometry;
  for (const StoredImage& image : stack.images()) {
    view.gantry = wrap(hnd_gantry_angle(image.path), 360);
    geometry.views.emplace_back(view);
  }
  return geometry;
}

/// Empty for RTK's geometry, and for broken XML, which its reader describes better.
pugi::xml_document scanner_xml(const Path& path) {
  pugi::xml_document document;
  if (start_of_xml(path).find("<rtkthreed") != std::string::npos) return document;
  if (File::open_to_read(path).size() > 64 * mebibyte) {
    throw InputError("{} is too large for a scanner's XML, whose limit is 64 MiB; check that it is the right file",
                     path.string());
  }
  if (!document.load_file(path.c_str())) document.reset();
  return document;
}

using ScanReader = RecordedScan (*)(const ProjectionsRequest&, Findings&);

ScanReader reader_for(const Path& path) {
  static const std::map<std::string, ScanReader> readers{{".xtekct", open_nikon_scan},
                                                         {".log", open_bruker_scan},
                                                         {".pca", open_waygate_scan},
                                                         {".txrm", open_zeiss_scan},
                                                         {".txm", open_zeiss_scan}};
  const auto found = readers.find(lower_case(path.extension().string()));
  return found != readers.end() ? found->second : is_hdf5(path) && !is_hdf5_volume(path) ? open_hdf5_scan : nullptr;
}

bool holds_images(ScanReader reader) { return reader == open_zeiss_scan || reader == open_hdf5_scan; }

/// What --path and --regexp name, for a geometry from elsewhere.
RecordedScan open_images_of_scan(const ProjectionsRequest& request, Findings& findings) {
  const std::vector<Path> files = list_named_images(request.files, findings);
  if (lower_case(files.front().extension().string()) == ".edf") return open_edf_scan(request, files, findings);
  const ScanReader reader = files.size() == 1 ? reader_for(files.front()) : nullptr;
  if (!holds_images(reader)) return RecordedScan(open_images(files, findings));
  if (request.geometry.empty())
    throw InputError("{} records its own geometry; give it as --geometry", files.front().string());
  ProjectionsRequest own = request;
  own.geometry = files.front();
  Findings of_its_own;
  RecordedScan scan = reader(own, of_its_own);
  std::ranges::copy(of_its_own.warnings, back_inserter(findings.warnings));
  scan.sense.reset();
  scan.is_centred = false;
  return scan;
}

RecordedScan open_scan_of_vectors(const ProjectionsRequest& request, Findings& findings) {
  ct::Geometry geometry = read_any_geometry(request.geometry, request.is_parallel, findings);
  if (request.spacing || request.origin || request.direction) {
    throw InputError("the vectors of {} place the pixels; leave out --newspacing, --neworigin and --newdirection",
                     request.geometry.string());
  }
  RecordedScan scan = open_images_of_scan(request, findings);
  scan.spacing = geometry.pixel_size;
  scan.is_centred = true;
  scan.mirrors_rows = ct::turn_to_source(geometry);
  scan.geometry = std::move(geometry);
  return scan;
}

RecordedScan open_described_scan(const ProjectionsRequest& request, Findings& findings) {
  const Path& path = request.geometry;
  const std::string extension = lower_case(path.extension().string());
  if (const ScanReader reader = reader_for(path)) {
    if (holds_images(reader) && (!request.files.folder.empty() || !request.files.pattern.empty() || request.sinogram))
      throw InputError("{} holds its own views; leave out --path, --regexp and --sinogram", path.string());
    return reader(request, findings);
  }
  if (extension == ".dbf") {
    throw InputError("{} is a table of XVI before version 5; convert it with rtkelektasynergygeometry", path.string());
  }
  if (!is_xml(path)) return open_scan_of_vectors(request, findings);
  const pugi::xml_document document = scanner_xml(path);
  if (document.document_element().empty()) {
    ct::Geometry geometry = read_geometry(path, findings);
    RecordedScan scan = open_images_of_scan(request, findings);
    scan.geometry = std::move(geometry);
    return scan;
  }
  const bool finds_own_images = !element_named(document, "SAD").empty() && request.files.pattern.empty();
  RecordedScan scan(finds_own_images ? open_images(truebeam_images(request, findings), findings)
                                     : open_images(list_named_images(request.files, findings), findings));
  const Scanner scanner = scanner_of(scan.stack.images().front().path);
  const pugi::xml_node frame = element_named(document, "Frame");
  scan.is_centred = scanner != Scanner::none;
  if (scanner == Scanner::varian_xim) {
    describe_truebeam_scan(request, document, scan, findings);
    return scan;
  }
  if (scanner == Scanner::elekta && frame.empty())
    throw InputError("{} lists no frames; give the scan's _Frames.xml, or an RTK geometry", path.string());
  scan.geometry = scanner == Scanner::varian_obi ? obi_geometry(path, document, scan.stack)
                  : frame.empty()                ? read_geometry(path, findings)
                                                 : elekta_geometry(path, frame);
  return scan;
}

void use_given_angles(const ProjectionsRequest& request, RecordedScan& scan, Findings& findings) {
  if (!request.orbit && !scan.sense && (!request.angles.empty() || request.axis_column)) {
    throw InputError("{} gives each view's angle and offset; leave out --{}", request.geometry.string(),
                     request.axis_column ? "axis-column" : "angles");
  }
  if (request.angles.empty()) return;
  const std::vector<double> angles = read_angles(request.angles, findings);
  const int64_t views = scan.stack.grid().size[request.sinogram ? 1 : 2];
  if (std::ssize(angles) != views) {
    throw InputError("{} has {}, and the scan {}; give one for each, and none for flats or darks",
                     request.angles.string(), counted(std::ssize(angles), "angle"), counted(views, "view"));
  }
  if (request.orbit) scan.geometry = ct::geometry_at(request.orbit->first, angles);
  if (std::ssize(scan.geometry.views) != views)
    return;  // The scanner's file and its images disagree, which Scan refuses.
  const double* next = angles.data();
  scan.geometry.change_parameters(
      [&](ct::RtkView& view) { view.gantry = wrap(scan.sense.value_or(1) * *next++, 360); });
  scan.other_inputs.push_back(request.angles);
}

void use_given_flats(const ProjectionsRequest& request, RecordedScan& scan) {
  const auto images_at = [](const std::vector<Path>& paths) {
    std::vector<StoredImage> images;
    std::ranges::transform(paths, back_inserter(images), require_image);
    return images;
  };
  if (!request.flats.empty()) scan.flats = {images_at(request.flats)}, scan.flat_views = {};
  if (!request.darks.empty() && scan.flats.empty())
    throw InputError("--dark needs --flat; for one dark level, use --idark");
  if (!request.darks.empty()) scan.darks = images_at(request.darks);
  if (request.flats_after.empty()) return;
  if (request.flats.empty()) throw InputError("--flat-after needs --flat, for the open beam before the scan");
  if (!scan.exposures.empty())
    throw InputError("{} records the tube's output in each view; leave out --flat-after", request.geometry.string());
  scan.flats.push_back(images_at(request.flats_after));
  scan.flat_views = {0, static_cast<double>(scan.stack.grid().size[request.sinogram ? 1 : 2] - 1)};
}

}  // namespace

bool is_described_by_scanner(const Path& path) { return reader_for(path) != nullptr; }

RecordedScan open_scan(const ProjectionsRequest& request, Findings& findings) {
  RecordedScan scan =
      request.geometry.empty() ? open_images_of_scan(request, findings) : open_described_scan(request, findings);
  if (request.is_parallel && !(request.orbit ? request.orbit->first.parallel() : scan.geometry.parallel()))
    throw InputError("the geometry describes a cone beam; leave out --parallel");
  if (!request.entry.empty() && !is_hdf5(scan.stack.images().front().path))
    throw InputError("--entry chooses a scan within an HDF5 file; leave it out");
  use_given_angles(request, scan, findings);
  use_given_flats(request, scan);
  return scan;
}

std::vector<Path> list_named_images(const FileSeries& images, Findings& findings) {
  if (images.folder.empty()) throw InputError("--path FOLDER is required; --help shows an example");
  if (images.pattern.empty()) throw InputError("--regexp PATTERN is required; --help shows an example");
  return list_files(images, findings);
}

double recorded_axis(const ProjectionsRequest& request, std::optional<double> column, int64_t columns,
                     Findings& findings) {
  if (request.axis_column) return 0;
  const std::string name = request.geometry.filename().string();
  const auto last = static_cast<double>(columns - 1);
  if (column && (*column < 0 || *column > last)) {
    warn_unapplied(request.geometry, fmt::format("the axis at column {:g}, outside the images", *column),
                   "calibration finds it, or give --axis-column", findings);
    column.reset();
  }
  if (column) {
    findings.note("Axis: at column {:.6g}, as {} records", *column, name);
  } else {
    findings.note("Axis: {} records none, so it is taken to be in the middle; --calibrate finds it", name);
  }
  return column ? *column - last / 2 : 0;
}

void warn_without_flats(const ProjectionsRequest& request, const RecordedScan& scan, Findings& findings) {
  if (scan.flats.empty() && wants_recorded_flats(request))
    findings.warn("{} holds no flat image; if its views are counts, give --flat or --i0", request.geometry.string());
  if (scan.flats.empty() && request.flats.empty() && !scan.darks.empty() && !request.steps.dark)
    findings.warn("without a flat image, the darks of {} are not used; give --idark", request.geometry.string());
}

void warn_unapplied(const Path& path, std::string_view setting, std::string_view remedy, Findings& findings) {
  findings.warn("{} sets {}, which is not applied; {}", path.string(), setting, remedy);
}

void note_scanner(std::string_view maker, int64_t views, const ct::RtkView& view, Findings& findings) {
  findings.note("Scanner: {}, set for {}, at {:.6g} mm from source to axis and {:.6g} mm to the detector", maker,
                counted(views, "view"), view.sid, view.sdd);
}

double scanner_number(const Path& path, std::string_view name, std::string_view text) {
  const std::optional<double> value = parse_number(trimmed(text));
  if (value && std::abs(*value) < 1e9) return *value;
  if (trimmed(text).empty())
    throw InputError("{} gives no {}; check that it is this scan's own file, and whole", path.string(), name);
  throw InputError("{}: {} is '{}'; write a number like 12 or 0.5", path.string(), name, excerpt(text));
}

pugi::xml_node element_named(const pugi::xml_node& within, std::string_view name) {
  return within.find_node([&](const pugi::xml_node& node) {
    const std::string_view whole = node.name();
    return whole.substr(whole.find(':') + 1) == name;
  });
}

ct::RtkView varian_distances(const Path& path, const pugi::xml_node& root, const char* sid, const char* sdd) {
  const auto distance = [&](const char* name) {
    const double value = scanner_number(path, name, element_named(root, name).child_value());
    if (value <= 0) throw InputError("{}: the distance {} is not positive; export it again", path.string(), name);
    return value;
  };
  return {.sid = distance(sid), .sdd = distance(sdd)};
}

void require_one_format(const ImageStack& stack) {
  for (const StoredImage& image : stack.images()) {
    if (scanner_of(image.path) != scanner_of(stack.images().front().path))
      throw InputError("{} is of another format than the first image; narrow --regexp", image.path.string());
  }
}

}  // namespace twinvox
