#include "ct/preprocess/scan.h"

#include "core/error.h"
#include "core/finite.h"
#include "core/parallel.h"
#include "ct/geometry/circular_scan.h"
#include "ct/geometry/orbit.h"
#include "ct/preprocess/corrected_counts.h"
#include "ct/preprocess/drift.h"
#include "ct/preprocess/phase_retrieval.h"
#include "ct/preprocess/pixel_levels.h"
#include "ct/preprocess/raw_views.h"

namespace twinvox::ct {
namespace {

constexpr const char* drift_record = "source-drift";

}  // namespace

Scan::Scan(const Source& stored, ScanSettings settings, Rows rows, Findings& findings)
    : stored_(stored),
      settings_(std::move(settings)),
      counts_(std::make_unique<CorrectedCounts>(stored, settings_.flat_field)),
      integrals_(*counts_, settings_.values, settings_.steps, stored.name(), findings) {
  counts_->set_zinger_excess(integrals_.zinger_excess());
  match_geometry();
  find_frame(findings);
  const Grid& detector = integrals_.grid();
  findings.notes.insert(findings.notes.begin(),
                        fmt::format("Projections: {} {}views of {} x {} pixels, spacing {:.6g} x {:.6g}",
                                    detector.size[2], geometry_.parallel() ? "parallel-beam " : "", detector.size[0],
                                    detector.size[1], detector.spacing.x, detector.spacing.y));
  if (const RtkView& view = geometry_.views.front().rtk(); view.magnification() < 0.99 && frame_.has_axis) {
    findings.warn(
        "the detector, {} from the source, lies before the isocentre, at {}; check that the distances are not swapped, "
        "and that both start at the source",
        view.sdd, view.sid);
  }
  if (rows == Rows::across_axis && is_rigid_ && upright_.emplace(integrals_, geometry_).transposes())
    findings.note("The rows run along the rotation axis, so the views are transposed");
  findings.corrects_first_release |=
      !std::ranges::equal(geometry().views, geometry_.views, {}, &View::rtk, &View::rtk) || transposes() ||
      settings_.faults.any();
  const Source* views = &unmended_views();
  if (settings_.faults.any())
    views = (mended_ =
                 std::make_unique<MendedViews>(*views, settings_.faults, transposes() || integrals_.needs_whole_view()))
                .get();
  if (const std::optional<double> delta_beta = settings_.steps.delta_beta) {
    retrieved_ = std::make_unique<RetrievedViews>(
        *views, design_phase_filter(geometry(), grid(), settings_.beam, *delta_beta, findings),
        settings_.steps.water_polynomial);
  }
}

Scan::~Scan() = default;

void Scan::match_geometry() {
  const int64_t stored = stored_.grid().size[2], used = integrals_.grid().size[2];
  const bool bins_views = settings_.steps.binning[2] > 1;
  const std::optional<SimpleOrbit>& orbit = settings_.orbit;
  geometry_ =
      orbit ? circular_geometry(orbit->first, bins_views ? used : stored, orbit->arc) : std::move(settings_.geometry);
  std::vector<View>& views = geometry_.views;
  if (std::ssize(views) == stored && !bins_views) {
    const Range kept = integrals_.stored_views();
    views = std::vector(views.begin() + kept.begin, views.begin() + kept.end);
  }
  if (std::ssize(views) == used) return;
  throw InputError(
      "{} has {} views{}, and the geometry {} has {}. Check --regexp for missing or extra files, or use this scan's "
      "own geometry",
      stored_.name(), used, bins_views ? " after --binning" : "", geometry_name(), views.size());
}

void Scan::find_frame(Findings& findings) {
  // RTK's parameters are in the gantry's frame already, unless they are bent to describe another orbit.
  if (!geometry_.pixel_size && !has_other_axis(geometry_)) return;
  is_rigid_ = has_rigid_detector(geometry_, integrals_.grid());
  const GantryFrame found = find_gantry_frame(geometry_, integrals_.grid());
  // A cylinder is placed by the origin, which must then stay.
  frame_.has_axis = found.has_axis && geometry_.cylinder_radius == 0;
  if (!geometry_.pixel_size && !frame_.has_axis) return;
  frame_ = found;
  is_moved_ = findings.corrects_first_release = true;
  geometry_ = moved(std::move(geometry_), found.from_given);
  if (!found.has_axis) return findings.note("Rotation axis: none");
  const auto shown = [](const Vec3& vector) {
    const auto tidy = [](double value) { return std::round(value * 1e4) / 1e4 + 0.0; };
    return fmt::format("({:g}, {:g}, {:g})", tidy(vector.x), tidy(vector.y), tidy(vector.z));
  };
  findings.note("Rotation axis: along {}, through {}", shown(found.from_given.matrix.rows[1]),
                shown(rigid_inverse(found.from_given).offset));
}

void Scan::require_axis(std::string_view method) const {
  if (turns_about_axis()) return;
  throw InputError("{} needs {}; {}", method,
                   is_rigid_ ? "views that turn about one axis, and the orbit of " + geometry_name() + " has none"
                             : "rows and columns at right angles, with one pixel size for all views, which " +
                                   geometry_name() + " does not have",
                   method.starts_with("--") ? "leave it out" : "'twinvox cg' and 'twinvox mbir' take any geometry");
}

Geometry Scan::as_stored(const Geometry& geometry) const {
  const Geometry stored = upright_ ? upright_->as_stored(geometry) : geometry;
  return is_moved_ ? moved(stored, rigid_inverse(frame_.from_given)) : stored;
}

Affine Scan::to_gantry(std::optional<PatientPosition> given, Findings& findings) const {
  const std::optional<PatientPosition> position = given ? given : settings_.usual_position;
  if (!position) return frame_.from_given;
  const std::string name = patient_position_names[static_cast<int>(*position)];
  findings.details["patient_position"] = name;
  findings.note("Patient position: {}{}; the volume is in the patient's frame", name,
                given ? "" : " is assumed, since the files do not record it (--patient-position gives another)");
  return frame_.from_given * Affine{patient_to_gantry(*position)};
}

void Scan::prepare(const Context& context, std::optional<Range> only_rows) const {
  if (transposes() || settings_.steps.drift) only_rows.reset();
  if (only_rows && retrieved_) only_rows = retrieved_->rows_behind(*only_rows);
  if (only_rows && mended_) only_rows = mended_->rows_behind(*only_rows);
  // A flat field fills the pixels that hold no number.
  if (!settings_.is_finite && settings_.flat_field == nullptr) check_finite(only_rows);
  if (const auto warning = integrals_.warning_of_values(geometry_)) context.monitor.warn(*warning);
  if (!settings_.steps.drift) return;
  Preprocessing before_drift = settings_.steps;
  before_drift.water_polynomial.clear();
  Findings said_before;
  const std::vector<float> drift =
      find_drift(LineIntegrals(*counts_, settings_.values, before_drift, stored_.name(), said_before), stored_.name());
  const auto [brightest, dimmest] = std::ranges::minmax(drift);
  context.monitor.note(fmt::format("Drift: the source had {:.1f}% to {:.1f}% of the open beam",
                                   100 * std::exp(-dimmest), 100 * std::exp(-brightest)));
  if (constexpr float dim_air = 0.1F; brightest > dim_air) {
    context.monitor.warn(
        fmt::format("what --drift takes for air has at most {:.0f}% of the open beam; if that is the sample, which "
                    "then fills the view, densities will be too low",
                    100 * std::exp(-brightest)));
  }
  context.store.save_value(drift_record, drift);
}

std::optional<std::string> Scan::warning_of_width(const Geometry& geometry) const {
  const std::optional<PixelLevels> levels = levels_of(integrals_, upright_ ? upright_->as_stored(geometry) : geometry);
  constexpr double most_air = 0.2, air_share = 0.25;  // A line integral, and a share of the highest.
  if (!levels || levels->has_bright_rim()) return std::nullopt;
  // Only a whole turn measures, from the other side, what crosses the edge beside the axis.
  const double edge = Orbit(geometry.source_angles()).has_gap() ? levels->either_rim_high : levels->rim_high;
  if (edge < std::max(most_air, air_share * levels->highest)) return std::nullopt;
  return fmt::format(
      "the line integrals are still {:.3g} at the detector's edge, so the volume will brighten towards its rim. If the "
      "object is wider than the detector, give --pad; otherwise check the level of the open beam",
      edge);
}

void Scan::check_finite(std::optional<Range> only_rows) const {
  const Size3& size = stored_.grid().size;
  Box used = integrals_.cropped();
  if (only_rows) used[1] = counts_->rows_behind(integrals_.rows_behind(*only_rows));
  if (used[1].empty()) return;
  parallel_for(used[2].size(), [&](int64_t index) {
    const int64_t view = used[2].begin + index, step = std::min(used[1].size(), cached_rows(size[0]));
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
            stored_.name_at(view), std::isnan(*bad) ? "NaN" : "an infinite value", view, rows.begin + row,
            used[0].begin + (bad - line.begin()));
      }
    }
  });
}

const Source& Scan::views(const Store& store) {
  if (settings_.steps.drift && !integrals_.has_drift())
    integrals_.set_drift(store.load_value<std::vector<float>>(drift_record));
  return retrieved_ ? *retrieved_ : mended_ ? *mended_ : unmended_views();
}

const RawViews* Scan::raw_views(const Store& store) {
  views(store);
  ViewCorrection correction{.holds_counts = static_cast<bool>(settings_.read_counts),
                            .flat_field = settings_.flat_field,
                            .zinger_excess = counts_->zinger_excess(),
                            .faults = mended_ ? mended_->faults() : nullptr,
                            .fault_sectors = mended_ ? mended_->fault_sectors() : 0,
                            .phase = retrieved_ ? std::optional(retrieved_->filter()) : std::nullopt};
  if (!integrals_.describe(correction) || transposes()) return nullptr;
  const float* on_device = stored_.on_device();
  if (on_device == nullptr && !correction.holds_counts && !correction.logarithm && !retrieved_ && !mended_)
    return nullptr;
  if (on_device != nullptr) on_device += correction.first[2] * correction.stored[0] * correction.stored[1];
  const auto read = [this, first = correction.first[2]](int64_t view, Range rows, std::span<std::byte> pixels) {
    const size_t count = rows.size() * stored_.grid().size[0];
    if (settings_.read_counts)
      return settings_.read_counts(first + view, rows, {reinterpret_cast<uint16_t*>(pixels.data()), count});
    stored_.read(first + view, rows, {reinterpret_cast<float*>(pixels.data()), count});
  };
  raw_ = std::make_unique<RawViews>(RawViews{correction, read, mended_.get(), on_device});
  return raw_.get();
}

}  // namespace twinvox::ct
