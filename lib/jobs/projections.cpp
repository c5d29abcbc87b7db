#include "jobs/projections.h"

#include "core/error.h"
#include "core/finite.h"
#include "core/parallel.h"
#include "io/geometry_xml.h"

namespace twinvox {
namespace {

Path unpacked_in(const Workspace& workspace) { return workspace.scratch("projections"); }

}  // namespace

Projections::Stored::Stored(const ProjectionsRequest& request, Findings& findings)
    : stack(open_series(request.files, findings)), placed(stack.grid()), component(request.component.value_or(0)) {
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
  placed.origin = request.origin.value_or(placed.origin);
  placed.spacing = request.spacing.value_or(placed.spacing);
  placed.direction = request.direction.value_or(placed.direction);
  check_grid(placed, name());
}

void Projections::Stored::read(int64_t view, Range rows, std::span<float> pixels) const {
  const int64_t first = view * placed.size[1];
  stack.read(0, {first + rows.begin, first + rows.end}, pixels, component);
}

ct::StoredValues Projections::Stored::values() const {
  const auto is_scaled = [](const StoredImage& image) { return image.slope != 1 || image.intercept != 0; };
  const PixelType type = stack.images().front().type;
  if (type == PixelType::float32 || type == PixelType::float64 || std::ranges::any_of(stack.images(), is_scaled))
    return ct::StoredValues::reals;
  return type == PixelType::uint16 ? ct::StoredValues::counts : ct::StoredValues::integers;
}

std::string Projections::Stored::name() const {
  const std::vector<StoredImage>& images = stack.images();
  if (images.size() == 1) return images.front().path.string();
  return fmt::format("the series {} to {}", images.front().path.string(), images.back().path.filename().string());
}

Projections::Projections(const ProjectionsRequest& request, JobOutline& outline)
    : stored_(request, outline.findings),
      integrals_(stored_, stored_.values(), request.steps, stored_.name(), outline.findings),
      geometry_(read_geometry(request.geometry)) {
  outline.inputs.push_back(request.geometry);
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

void Projections::check(const Workspace& workspace, std::optional<Range> only_rows) {
  stored_.stack.unpack(unpacked_in(workspace));
  if (stored_.values() != ct::StoredValues::reals) return;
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
  return integrals_;
}

}  // namespace twinvox
