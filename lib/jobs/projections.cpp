#include "jobs/projections.h"

#include "core/error.h"
#include "core/finite.h"
#include "core/parallel.h"

namespace twinvox {
namespace {

Path unpacked_in(const Workspace& workspace) { return workspace.scratch("projections"); }

Path faults_in(const Workspace& workspace) { return workspace.scratch("detector-faults"); }

FileSeries files_of(const ProjectionsRequest& request, const std::optional<NikonScan>& nikon) {
  FileSeries files = nikon && request.files.pattern.empty() ? nikon->files : request.files;
  if (!request.files.folder.empty()) files.folder = request.files.folder;
  if (nikon && files.folder.empty()) files.folder = nikon->files.folder;
  return files;
}

}  // namespace

Projections::Stored::Stored(const ProjectionsRequest& request, const std::optional<NikonScan>& nikon,
                            JobOutline& outline)
    : stack(open_series(files_of(request, nikon), outline.findings)),
      placed(stack.grid()),
      component(request.component.value_or(0)),
      scanner(scanner_of(stack.images().front().path)) {
  Findings& findings = outline.findings;
  const int channels = stack.images().front().components;
  if (component >= channels)
    throw InputError("{} has {} channels, so --component must be below that", name(), channels);
  if (channels > 1 && !request.component) {
    findings.warnings.push_back(
        fmt::format("{} has {} channels; using the first, unless --component names another", name(), channels));
  }
  if (request.sinogram) {
    if (placed.size[2] > 1)
      throw InputError("--sinogram takes one 2-D image, and {} has {} planes", name(), placed.size[2]);
    std::swap(placed.size[1], placed.size[2]);
    placed.origin.y = 0;
  }
  placed.spacing = request.spacing.value_or(nikon ? nikon->spacing : placed.spacing);
  placed.direction = request.direction.value_or(placed.direction);
  if ((nikon || request.orbit) && !request.origin && placed.origin.x == 0 && placed.origin.y == 0)
    centring = centred_grid({placed.size[0], placed.size[1], 1}, placed.spacing, placed.direction).origin;
  placed.origin = request.origin.value_or(placed.origin + centring);
  check_grid(placed, name());
  if (!request.flats.empty()) flat_field.emplace(request.flats, request.darks, placed, outline);
}

void Projections::Stored::read(int64_t view, Range rows, std::span<float> pixels) const {
  const int64_t first = view * placed.size[1];
  stack.read(0, {first + rows.begin, first + rows.end}, pixels, component);
  as_counts(pixels);
  if (flat_field) flat_field->apply(rows, pixels);
}

void Projections::Stored::as_counts(std::span<float> pixels) const {
  if (scanner != Scanner::elekta) return;
  for (float& pixel : pixels) pixel = pixel == 0 || pixel == 65535 ? 65535 : 65536 - pixel;
}

ct::Preprocessing Projections::Stored::completed(ct::Preprocessing steps, const std::optional<NikonScan>& nikon) const {
  // The rim of Elekta's panel holds no image.
  if (scanner == Scanner::elekta && steps.lower_crop == Size3{} && steps.upper_crop == Size3{})
    steps.lower_crop = steps.upper_crop = {4, 4, 0};
  if (steps.open_beam || !steps.logarithm || values() != ct::StoredValues::counts) return steps;
  if (scanner == Scanner::elekta) steps.open_beam = 65536;
  if (nikon) steps.open_beam = nikon->white_level;
  return steps;
}

bool Projections::Stored::holds_reals() const {
  const auto is_scaled = [](const StoredImage& image) { return image.slope != 1 || image.intercept != 0; };
  const PixelType type = stack.images().front().type;
  return type == PixelType::float32 || type == PixelType::float64 || std::ranges::any_of(stack.images(), is_scaled);
}

ct::StoredValues Projections::Stored::values() const {
  if (flat_field) return ct::StoredValues::transmissions;
  if (holds_reals()) return ct::StoredValues::reals;
  if (scanner == Scanner::varian_obi || scanner == Scanner::varian_xim) return ct::StoredValues::wide_counts;
  return stack.images().front().type == PixelType::uint16 ? ct::StoredValues::counts : ct::StoredValues::integers;
}

std::string Projections::Stored::name() const {
  const std::vector<StoredImage>& images = stack.images();
  if (images.size() == 1) return images.front().path.string();
  return fmt::format("the series {} to {}", images.front().path.string(), images.back().path.filename().string());
}

Projections::Projections(const ProjectionsRequest& request, JobOutline& outline)
    : Projections(request, outline,
                  is_nikon_scan(request.geometry) ? std::optional(read_nikon_scan(request.geometry, outline.findings))
                                                  : std::nullopt) {}

Projections::Projections(const ProjectionsRequest& request, JobOutline& outline, const std::optional<NikonScan>& nikon)
    : stored_(request, nikon, outline),
      integrals_(stored_, stored_.values(), stored_.completed(request.steps, nikon), stored_.name(), outline.findings),
      fault_search_(request.faults) {
  if (request.orbit) {
    const int64_t count = request.steps.binning[2] == 1 ? stored_.placed.size[2] : grid().size[2];
    geometry_ = ct::circular_geometry(request.orbit->first, count, request.orbit->arc);
  } else {
    geometry_ = nikon ? nikon->geometry : read_scan_geometry(request.geometry, stored_.stack.images());
    outline.inputs.push_back(request.geometry);
  }
  if (nikon && !request.spacing)
    implied_options_ = fmt::format(" --newspacing {},{}", nikon->spacing.x, nikon->spacing.y);
  if (nikon && stored_.completed(request.steps, nikon).open_beam != request.steps.open_beam)
    implied_options_ += fmt::format(" --i0 {}", nikon->white_level);
  for (const StoredImage& image : stored_.stack.images()) {
    outline.inputs.push_back(image.path);
    if (image.data_file != image.path) outline.inputs.push_back(image.data_file);
  }
  std::vector<ct::View>& views = geometry_.views;
  if (std::ssize(views) == stored_.placed.size[2] && request.steps.binning[2] == 1) {
    const Range kept = integrals_.stored_views();
    views = std::vector(views.begin() + kept.begin, views.begin() + kept.end);
  }
  if (std::ssize(views) != grid().size[2]) {
    throw InputError(
        "{} has {} views, and the geometry {} has {}. Check --regexp for missing or extra files, or use this scan's "
        "own geometry",
        stored_.name(), grid().size[2], request.geometry.string(), views.size());
  }
  const Grid& detector = grid();
  outline.findings.notes.insert(
      outline.findings.notes.begin(),
      fmt::format("Projections: {} views of {} x {} pixels, spacing {:.6g} x {:.6g}", detector.size[2],
                  detector.size[0], detector.size[1], detector.spacing.x, detector.spacing.y));
}

ct::Geometry Projections::for_xml(ct::Geometry geometry) const {
  for (ct::View& view : geometry.views) {
    view.offset_x += stored_.centring.x;
    view.offset_y += stored_.centring.y;
  }
  return geometry;
}

void Projections::check(const Workspace& workspace, std::optional<Range> only_rows) {
  stored_.stack.unpack(unpacked_in(workspace));
  load_flat_field();
  if (stored_.holds_reals()) check_finite(fault_search_.any() ? std::nullopt : only_rows);
  if (!fault_search_.any()) return;
  const std::vector<float> faults = ct::find_faults(integrals_, fault_search_);
  File::open_to_write(faults_in(workspace)).write(0, std::as_bytes(std::span(faults)));
}

void Projections::load_flat_field() {
  if (stored_.flat_field) stored_.flat_field->load([&](std::span<float> pixels) { stored_.as_counts(pixels); });
}

void Projections::check_finite(std::optional<Range> only_rows) const {
  const Size3& size = stored_.placed.size;
  Box used = integrals_.cropped();
  if (only_rows) used[1] = integrals_.rows_behind(*only_rows);
  if (used[1].empty()) return;
  parallel_for(used[2].size(), [&](int64_t index) {
    const int64_t view = used[2].begin + index, step = std::min(used[1].size(), divide_up(32768, size[0]));
    std::vector<float> pixels(step * size[0]);
    for (const Range rows : split(used[1], step)) {
      stored_.read(view, rows, std::span(pixels).first(rows.size() * size[0]));
      for (int64_t row = 0; row < rows.size(); ++row) {
        const auto line = std::span(pixels).subspan(row * size[0] + used[0].begin, used[0].size());
        if (all_finite(line)) continue;
        const auto bad = std::ranges::find_if_not(line, [](float value) { return std::isfinite(value); });
        throw InputError(
            "{} holds {} in view {}, row {}, column {} (counted from 0), which would spoil the whole result. Replace "
            "such pixels, or crop them off",
            stored_.stack.image_of(view * size[1] / stored_.stack.grid().size[1]).path.string(),
            std::isnan(*bad) ? "NaN" : "an infinite value", view, rows.begin + row,
            used[0].begin + (bad - line.begin()));
      }
    }
  });
}

const ct::ViewSource& Projections::views(const Workspace& workspace) {
  stored_.stack.use_unpacked(unpacked_in(workspace));
  load_flat_field();
  if (!fault_search_.any()) return integrals_;
  if (!mended_) {
    std::vector<float> faults(grid().size[0] * grid().size[1]);
    File::open_to_read(faults_in(workspace)).read(0, std::as_writable_bytes(std::span(faults)));
    mended_.emplace(integrals_, std::move(faults));
  }
  return *mended_;
}

}  // namespace twinvox
