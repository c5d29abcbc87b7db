#include "io/scanner/hdf5_scan.h"

#include "core/error.h"
#include "core/text.h"
#include "io/image/formats.h"
#include "io/scanner/scanner_files.h"

namespace twinvox {
namespace {

std::vector<double> exchange_angles(const BeamlineFile& file, const Hdf5Place& exchange, int64_t views,
                                    Findings& findings) {
  const std::optional<Hdf5Place> theta = file.files->find(exchange, "theta");
  if (!theta) {
    findings.warn("{} has no theta, so the views are spread from 0 to 180 degrees inclusive; --angles gives others",
                  exchange.file);
    std::vector<double> angles(views);
    for (int64_t at = 1; at < views; ++at) angles[at] = 180 * static_cast<double>(at) / static_cast<double>(views - 1);
    return angles;
  }
  const std::vector<double> angles = read_numbers(*file.files, *theta);
  if (std::ssize(angles) != views) {
    throw InputError("{} has {} for {}; give one for each with --angles", to_text(*theta),
                     counted(std::ssize(angles), "angle"), counted(views, "view"));
  }
  return in_degrees(to_text(*theta), angles, file.unit_of(*theta), findings);
}

Hdf5Images exchange_images(const BeamlineFile& file, const Hdf5Place& place) {
  const std::string axes = lower_case(file.files->text(place, "axes"));
  if (axes.starts_with("y:") || axes.starts_with("x:") || axes.ends_with(":y"))
    throw InputError("{} has the axes {}; save it as theta:y:x", to_text(place), excerpt(axes));
  return {file.files, place};
}

BeamlineScan read_data_exchange(const ProjectionsRequest& request, const BeamlineFile& file, const Hdf5Place& exchange,
                                Findings& findings) {
  const Hdf5Files& files = *file.files;
  BeamlineScan scan{exchange_images(file, files.require(exchange, "data")).all()};
  const auto images_at = [&](const char* name) {
    const std::optional<Hdf5Place> place = files.find(exchange, name);
    if (!place) return std::vector<StoredImage>();
    const Hdf5Images images = exchange_images(file, *place);
    return images.frames() == 0 ? std::vector<StoredImage>() : std::vector{images.all()};
  };
  if (wants_recorded_flats(request)) scan.flats = {images_at("data_white")};
  std::erase_if(scan.flats, [](const auto& images) { return images.empty(); });
  if (request.darks.empty()) scan.darks = images_at("data_dark");
  if (request.angles.empty()) scan.angles = exchange_angles(file, exchange, scan.views.planes(), findings);
  const std::optional<Hdf5Place> instrument = files.follow(files.root(), "measurement/instrument").place;
  if (!instrument) return scan;
  scan.pixel_width =
      file.millimetres(*instrument, {"detection_system/objective/resolution", "detector/actual_pixel_size_x"}, "um");
  scan.pixel_height =
      file.millimetres(*instrument, {"detection_system/objective/resolution", "detector/actual_pixel_size_y"}, "um");
  scan.beam = {file.kiloelectronvolts(*instrument, {"monochromator/energy"}),
               file.millimetres(*instrument, {"camera_motor_stack/setup/camera_distance"}, "mm")};
  return scan;
}

}  // namespace

std::string BeamlineFile::unit_of(const Hdf5Place& place) const {
  const std::string unit = files->text(place, "units");
  const std::string name = lower_case(unit.empty() ? files->text(place, "unit") : unit);
  return name == "undefined" ? "" : name;
}

std::optional<double> BeamlineFile::number(const Hdf5Place& group, const char* path) const {
  const std::optional<Hdf5Place> place = files->follow(group, path).place;
  const std::optional<Hdf5Dataset> set = place ? files->dataset(*place) : std::nullopt;
  if (!set || set->shape.size() > 1 || (set->layout == Hdf5Dataset::Layout::contiguous && set->offset < 0))
    return std::nullopt;
  std::vector<double> values;
  if (set->kind == Hdf5Dataset::Kind::text) values = {parse_number(files->text(*place)).value_or(NAN)};
  if (set->kind < Hdf5Dataset::Kind::text) values = read_numbers(*files, *place);
  return !values.empty() && std::isfinite(values.front()) ? std::optional(values.front()) : std::nullopt;
}

std::optional<double> BeamlineFile::millimetres(const Hdf5Place& group, std::initializer_list<const char*> paths,
                                                const char* usual) const {
  for (const char* path : paths) {
    const std::optional<double> value = number(group, path);
    if (!(value > 0)) continue;
    const Hdf5Place place = files->require(group, path);
    const std::string unit = unit_of(place);
    StoredImage unused;
    if (const auto scale = millimetres_in(unit.empty() ? usual : unit, 0, unused)) return *value * *scale;
    findings_.warn("{} is {:g} in {}, so it is not used", to_text(place), *value,
                   unit.empty() ? "no stated unit" : "the unknown unit '" + excerpt(unit) + "'");
  }
  return std::nullopt;
}

std::optional<double> BeamlineFile::kiloelectronvolts(const Hdf5Place& group,
                                                      std::initializer_list<const char*> paths) const {
  for (const char* path : paths) {
    const std::optional<double> value = number(group, path);
    if (!(value > 0)) continue;
    const std::string unit = unit_of(files->require(group, path));
    // No beamline has a thousand keV, so a larger bare number is in doubt.
    if (unit == "kev" || (unit.empty() && *value < 1000)) return value;
    if (unit == "ev") return *value / 1000;
  }
  return std::nullopt;
}

RecordedScan open_hdf5_scan(const ProjectionsRequest& request, Findings& findings) {
  const BeamlineFile file(request.geometry, findings);
  const Hdf5Files& files = *file.files;
  const std::optional<Hdf5Place> exchange =
      files.find(files.root(), request.entry.empty() ? "exchange" : request.entry);
  const bool is_exchange =
      exchange && (request.entry.empty() || Path(request.entry).filename().string().starts_with("exchange"));
  findings.note("Layout: {}", is_exchange ? "Data Exchange" : "NeXus");
  BeamlineScan found =
      is_exchange ? read_data_exchange(request, file, *exchange, findings) : read_nexus(request, file, findings);

  StoredImage& views = found.views;
  const double width = found.pixel_width.value_or(found.pixel_height.value_or(1));
  views.grid = centred_grid(views.grid.size, {width, found.pixel_height.value_or(width), 1});
  views.sized_axes = found.pixel_width || found.pixel_height ? 2 : 0;
  RecordedScan scan(ImageStack({views}));
  const double axis = recorded_axis(request, found.axis_column, views.grid.size[0], findings);
  found.angles.resize(views.planes());
  scan.geometry = ct::geometry_at({.offset_x = -axis * request.spacing.value_or(views.grid.spacing).x}, found.angles);
  scan.sense = 1;
  scan.flats = std::move(found.flats);
  scan.flat_views = std::move(found.flat_views);
  scan.darks = std::move(found.darks);
  scan.beam = found.beam;
  scan.is_centred = scan.is_axial = true;
  scan.other_inputs = files.used_files();
  warn_without_flats(request, scan, findings);
  return scan;
}

}  // namespace twinvox
