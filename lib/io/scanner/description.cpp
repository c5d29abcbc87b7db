#include "io/scanner/description.h"

#include "core/error.h"
#include "core/text.h"
#include "io/hdf5/hdf5_files.h"
#include "io/image/dicom_folder.h"
#include "io/image/formats.h"
#include "io/scanner/geometry_vectors.h"
#include "io/scanner/geometry_xml.h"

namespace twinvox {
namespace {

std::string shown_vector(const Vec3& vector) {
  return fmt::format("({:.6g}, {:.6g}, {:.6g})", vector.x + 0.0, vector.y + 0.0, vector.z + 0.0);
}

void describe_grid(const Grid& grid, const StoredImage& image, Findings& findings) {
  const auto more = [](int64_t count, const char* noun) { return count > 1 ? ", " + counted(count, noun) : ""; };
  findings.note("Size: {}{}{}", to_text(grid.size), more(image.frames, "volume"), more(image.components, "channel"));
  const Rescale rescale = image.rescale_of(0);
  findings.note("Pixels: {}{}", name_of(image.type),
                image.is_rescaled() ? fmt::format(", times {:g}, plus {:g}", rescale.slope, rescale.intercept) : "");
  findings.note("Spacing: {:.6g} x {:.6g} x {:.6g} mm", grid.spacing.x, grid.spacing.y, grid.spacing.z);
  findings.note("Origin: {} mm, in LPS", shown_vector(grid.origin));
  findings.note("Axes: {}, {}, {}", shown_vector(grid.direction.column(0)), shown_vector(grid.direction.column(1)),
                shown_vector(grid.direction.column(2)));
  if (image.misplacement.empty()) return check_placement(image, findings);
  findings.warn("it is no volume: {}", image.misplacement);
}

void describe_geometry(const ct::Geometry& geometry, Findings& findings) {
  const auto range_of = [&](double ct::RtkView::* parameter) {
    Interval values;
    for (const ct::View& view : geometry.views) values.add(view.rtk().*parameter + 0.0);
    const std::string low = fmt::format("{:.6g}", values.low), high = fmt::format("{:.6g}", values.high);
    return low == high ? low : low + " to " + high;
  };
  findings.note("Beam: {}", geometry.parallel()
                                ? "parallel"
                                : fmt::format("cone, with the source {} mm from the axis and {} mm from the detector",
                                              range_of(&ct::RtkView::sid), range_of(&ct::RtkView::sdd)));
  double turn = 0;
  for (size_t at = 1; at < geometry.views.size(); ++at)
    turn += std::remainder(geometry.views[at].rtk().gantry - geometry.views[at - 1].rtk().gantry, 360);
  const double first = std::remainder(geometry.views.front().rtk().gantry, 360) + 0.0;
  findings.note("Gantry angles: {} from {:.6g} to {:.6g} degrees", counted(std::ssize(geometry.views), "view"), first,
                first + turn);
  findings.note("Detector offset: {} mm along its rows, and {} mm along the axis", range_of(&ct::RtkView::offset_x),
                range_of(&ct::RtkView::offset_y));
  if (const std::string roll = range_of(&ct::RtkView::in_plane), tilt = range_of(&ct::RtkView::out_of_plane);
      roll != "0" || tilt != "0")
    findings.note("Roll: {} degrees; tilt: {} degrees", roll, tilt);
  if (geometry.cylinder_radius != 0)
    findings.note("Detector: a cylinder of radius {:.6g} mm", geometry.cylinder_radius);
}

}  // namespace

bool is_scan_file(const Path& path) {
  if (is_described_by_scanner(path)) return !is_hdf5_volume(path);
  return is_xml(path) && start_of_xml(path).find("<rtkthreed") == std::string::npos;
}

std::vector<Path> scan_files_in(const Path& folder) {
  std::vector<Path> scans;
  bool has_nexus = false;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    const Path& file = entry.path();
    const std::string name = lower_case(file.filename().string()), extension = Path(name).extension();
    if (name.starts_with("._") || !is_regular_file(file) || name.ends_with("_rec.log") ||
        name.ends_with("_recon.xtekct"))
      continue;
    if (extension == ".log" && File::open_to_read(file).read_start(8192).find("[Acquisition]") == std::string::npos)
      continue;
    if (name == "scan.xml" || (extension != ".txm" && is_described_by_scanner(file) && !is_hdf5_volume(file)))
      scans.push_back(file);
    has_nexus |= extension.starts_with(".nx");
  }
  if (has_nexus) std::erase_if(scans, [](const Path& file) { return file.extension() == ".h5"; });
  std::ranges::sort(scans);
  return scans;
}

void describe_scan(const StoredViews& files, const ct::Scan& scan, Findings& findings) {
  const RecordedScan& recorded = files.recorded();
  findings.note("Images: {} pixels in {}", name_of(recorded.stack.images().front().type), files.name());
  describe_geometry(scan.as_stored(scan.geometry()), findings);
  findings.note("Pixel size at the axis: {:.6g} mm", scan.grid().spacing.x / scan.geometry().magnification());
  const auto planes_in = [](const std::vector<StoredImage>& images) {
    int64_t planes = 0;
    for (const StoredImage& image : images) planes += image.planes();
    return planes;
  };
  int64_t flats = 0;
  for (const std::vector<StoredImage>& group : recorded.flats) flats += planes_in(group);
  findings.note("Flats: {}{}; darks: {}", flats,
                recorded.flats.size() > 1 ? fmt::format(", in {} groups", recorded.flats.size()) : "",
                flats == 0 ? 0 : planes_in(recorded.darks));
  const ct::Illumination& beam = files.settings().beam;
  if (beam.energy_kev) findings.note("Energy: {:.6g} keV", *beam.energy_kev);
  if (beam.propagation_mm) findings.note("Sample to detector: {:.6g} mm", *beam.propagation_mm);
  scan.to_gantry(std::nullopt, findings);
}

void describe_file(const Path& path, Findings& findings) {
  if (const std::optional<StoredImage> image = inspect_image(path)) {
    findings.note("Image: {}", path.string());
    if (!image->series.empty()) findings.note("Series: {}", list_of({{*image}}));
    return describe_grid(image->grid, *image, findings);
  }
  if (!is_xml(path) && File::open_to_read(path).read_start(4096).find('\0') != std::string::npos)
    throw InputError("{} is no scan, geometry or image that twinvox reads; 'twinvox fdk --help' lists them",
                     path.string());
  const ct::Geometry geometry = read_any_geometry(path, false, findings);
  findings.note("Geometry: {}", path.string());
  describe_geometry(geometry, findings);
}

void describe_folder(const Path& folder, Findings& findings) {
  const std::vector<DicomSeries> all = series_in(folder, findings);
  for (const DicomSeries& series : all) {
    const StoredImage& first = series.front();
    if (first.series.empty()) {
      findings.note("Images: {}, such as {}; for a scan, name its views with --path and --regexp", series.size(),
                    first.path.filename().string());
      findings.note("The first: {} {} pixels", to_text(first.grid.size), name_of(first.type));
      continue;
    }
    findings.note("Series {}, with the UID {}", list_of({series}), first.series);
    try {
      describe_grid(series.size() > 1 ? grid_of_slices(folder.string(), series) : first.grid, first, findings);
    } catch (const InputError& error) {
      findings.warn("{}", error.what());
    }
  }
  if (all.size() > 1) findings.note("Choose one with --series");
}

}  // namespace twinvox
