#include "jobs/projections.h"

#include "core/error.h"
#include "core/finite.h"
#include "core/parallel.h"
#include "ct/preprocess/pixel_levels.h"

namespace twinvox {
namespace {

Path faults_in(const Workspace& workspace) { return workspace.scratch("detector-faults"); }

}  // namespace

Projections::Projections(const ProjectionsRequest& request, JobOutline& outline, Rows rows)
    : stored_(request, outline),
      integrals_(stored_, stored_.values(), stored_.steps(), stored_.name(), outline.findings),
      fault_search_(request.faults) {
  Findings& findings = outline.findings;
  match_geometry(request, findings);
  const Grid& detector = integrals_.grid();
  findings.notes.insert(findings.notes.begin(),
                        fmt::format("Projections: {} {}views of {} x {} pixels, spacing {:.6g} x {:.6g}",
                                    detector.size[2], geometry_.parallel() ? "parallel-beam " : "", detector.size[0],
                                    detector.size[1], detector.spacing.x, detector.spacing.y));
  if (const ct::RtkView& view = geometry_.views.front().rtk(); view.magnification() < 0.99) {
    findings.warnings.push_back(fmt::format(
        "the detector, {} from the source, lies before the isocentre, at {}; check that the distances are not swapped, "
        "and that both start at the source",
        view.sdd, view.sid));
  }
  if (rows == Rows::across_axis && upright_.emplace(integrals_, geometry_).transposes())
    findings.notes.emplace_back("The rows run along the rotation axis, so the views are transposed");
  findings.corrects_first_release |=
      !std::ranges::equal(geometry().views, geometry_.views, {}, &ct::View::rtk, &ct::View::rtk) ||
      (upright_ && upright_->transposes()) || fault_search_.any();
}

void Projections::match_geometry(const ProjectionsRequest& request, Findings& findings) {
  const int64_t stored = stored_.grid().size[2], used = integrals_.grid().size[2];
  const bool bins_views = request.steps.binning[2] > 1;
  geometry_ = request.orbit
                  ? ct::circular_geometry(request.orbit->first, bins_views ? used : stored, request.orbit->arc)
                  : stored_.scan().geometry;
  if (const auto gap = gap_in_numbers(stored_.scan().stack.images()); gap && request.orbit) {
    findings.warnings.push_back(fmt::format(
        "the files' numbers skip {}, and the views are taken as evenly spread; if any are missing, give a --geometry",
        *gap));
  }
  std::vector<ct::View>& views = geometry_.views;
  if (std::ssize(views) == stored && !bins_views) {
    const Range kept = integrals_.stored_views();
    views = std::vector(views.begin() + kept.begin, views.begin() + kept.end);
  }
  if (std::ssize(views) == used) return;
  throw InputError(
      "{} has {} views{}, and the geometry {} has {}. Check --regexp for missing or extra files, or use this scan's "
      "own geometry",
      stored_.name(), used, bins_views ? " after --binning" : "", request.geometry.string(), views.size());
}

Mat3 Projections::to_gantry(std::optional<ct::PatientPosition> given, Findings& findings) const {
  const std::optional<ct::PatientPosition> position = given ? given : stored_.scan().usual_position;
  if (!position) return {};
  const std::string name = ct::patient_position_names[static_cast<int>(*position)];
  findings.details["patient_position"] = name;
  findings.notes.push_back(
      fmt::format("Patient position: {}{}; the volume is in the patient's frame", name,
                  given ? "" : " is assumed, since the files do not record it (--patient-position gives another)"));
  return ct::patient_to_gantry(*position);
}

ct::Geometry Projections::for_xml(ct::Geometry geometry) const {
  if (upright_) geometry = upright_->as_stored(geometry);
  geometry.change_parameters([&](ct::RtkView& view) {
    view.offset_x += stored_.centring().x;
    view.offset_y += stored_.centring().y;
  });
  return geometry;
}

void Projections::check(const Workspace& workspace, Monitor& monitor, std::optional<Range> only_rows) {
  stored_.unpack(workspace);
  stored_.open(workspace);
  if (fault_search_.any() || (upright_ && upright_->transposes())) only_rows.reset();
  if (stored_.holds_reals()) check_finite(only_rows);
  if (const std::optional<std::string> warning = integrals_.warning_of_values(geometry_)) monitor.warn(*warning);
  if (!fault_search_.any()) return;
  const std::vector<float> faults = ct::find_faults(unmended(), fault_search_);
  File::open_to_write(faults_in(workspace)).write(0, std::as_bytes(std::span(faults)));
}

std::optional<std::string> Projections::warning_of_width() const { return ct::warning_of_width(integrals_, geometry_); }

void Projections::check_finite(std::optional<Range> only_rows) const {
  const Size3& size = stored_.grid().size;
  const ImageStack& stack = stored_.scan().stack;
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
            stack.image_of(view * size[1] / stack.grid().size[1]).path.string(),
            std::isnan(*bad) ? "NaN" : "an infinite value", view, rows.begin + row,
            used[0].begin + (bad - line.begin()));
      }
    }
  });
}

const Source& Projections::views(const Workspace& workspace) {
  stored_.open(workspace);
  if (!fault_search_.any()) return unmended();
  if (!mended_) {
    std::vector<float> faults(grid().size[0] * grid().size[1]);
    File::open_to_read(faults_in(workspace)).read(0, std::as_writable_bytes(std::span(faults)));
    mended_.emplace(unmended(), std::move(faults));
  }
  return *mended_;
}

}  // namespace twinvox
