#include "jobs/dwi_job.h"

#include <numeric>

#include "backend/require_within.h"
#include "dwi/acquisition/images.h"
#include "dwi/topup/schedule_scale.h"
#include "io/fsl/field_files.h"
#include "jobs/dwi_outputs.h"
#include "jobs/eddy_checks.h"
#include "jobs/eddy_steps.h"
#include "jobs/field_placement.h"
#include "jobs/sequence.h"

namespace twinvox {
namespace {

EddyProblem problem_of(const DwiRequest& request) {
  const DwiSession& session = request.session;
  const int64_t slices = session.header().grid().size.z;
  EddyProblem problem(session.scans(),
                      session.slice_groups().empty() ? multiband_groups(slices, 1, 0) : session.slice_groups(),
                      request.eddy.settings, session.has_field());
  problem.runs.clear();
  for (size_t series = 0; series < session.series().size() && session.series()[series].is_kept; ++series) {
    AcquisitionRun& run = problem.runs.emplace_back();
    run.name = session.series()[series].image.name();
    run.volumes.resize(session.series()[series].scans.size());
    std::iota(run.volumes.begin(), run.volumes.end(), session.first_volume_of(series));
  }
  return problem;
}

/// The units are the levels of the field, if there is a reversed series, and then eddy's.
class DwiJob final : public Job {
 public:
  explicit DwiJob(DwiRequest request)
      : request_(std::move(request)),
        outline_(session().outline()),
        problem_(problem_of(request_)),
        steps_(problem_, session().fits_field() ? std::ssize(request_.topup.levels) : 0) {
    const FslImage& first = session().series().front().image;
    check_series_size(first.name(), first.grid().size, problem_.volumes());
    check_problem(problem_, request_.eddy);
    if (!request_.mask.empty()) {
      check_mask(mask_.emplace(request_.mask), first);
      std::ranges::copy(mask_->files(), std::back_inserter(outline_.inputs));
    }
    if (!request_.field.empty()) {
      std::ranges::copy(given_field_.emplace(FieldFile::from_map(request_.field, first)).files(),
                        std::back_inserter(outline_.inputs));
    }
    if (session().fits_field()) request_.topup = scaled_to_image(request_.topup, first.grid(), outline_.findings);
    std::ranges::copy(request_.other_inputs, std::back_inserter(outline_.inputs));
    outline_.outputs = dwi_outputs(request_);
    outline_.disk = request_.eddy.output_type.disk_for((problem_.volumes() + 2) * first.grid().voxels());
    outline_.units = steps_.units().end;
    outline_.findings.details = {{"volumes", problem_.volumes()},
                                 {"voxels", first.grid().voxels()},
                                 {"shells", std::ranges::count_if(problem_.shells, &Shell::is_weighted)},
                                 {"iterations", steps_.iterations()},
                                 {"has_field", session().has_field()}};
    outline_.findings.notes.push_back(plan_text());
  }

  const JobOutline& outline() const override { return outline_; }

  bool can_resume(const Workspace& workspace, const RangeSet& finished) const override {
    return can_resume_sequence(outline_, workspace, finished, [&](int64_t done) {
      return (levels() == 0 || field_after(std::min(done, levels()), workspace)) &&
             (done <= levels() || steps_.has_state(workspace, done));
    });
  }

  std::uint32_t checksum(const Workspace& workspace, Range units) const override {
    return checksum_of_sequence(outline_, workspace, units);
  }

  void prepare(const Workspace& /*workspace*/, const Limits& limits, Monitor& /*monitor*/) override {
    const int64_t volume_bytes = 4 * session().header().grid().voxels();
    require_within(limits, {volume_bytes * (problem_.volumes() * 9 / 4 + 16), 0}, "the series and its corrected copy");
  }

  void preload() override {
    if (images_) return;
    // The mask and the field fit the first sound b=0 volume.
    const size_t reference = session().reference();
    problem_.anchor = session().first_volume_of(reference) +
                      images_.emplace(session(), mask_ ? &*mask_ : nullptr).choice_of(reference).value().volume;
  }

  void compute(Backend& backend, Range units, const Workspace& workspace, const Limits& limits,
               Monitor& monitor) override {
    {
      const HostStage stage(monitor, "read");
      preload();
    }
    if (units.begin == 0) {
      for (const std::string& note : images_->findings().notes) monitor.note(note);
      for (const std::string& warning : images_->findings().warnings) monitor.warn(warning);
    }
    const EncodedVolumes volumes = images_->fitted();
    fit_field_levels(volumes, request_.topup, intersection(units, {0, levels()}), backend, workspace, limits, monitor);
    if (units.end <= levels()) return;

    std::optional<FieldEstimate> fitted;
    std::optional<FieldResult> field;
    if (levels() > 0) field.emplace(volumes, fitted.emplace(field_of(volumes, levels(), workspace)), backend, limits);
    Monitor silent;
    Monitor& once = units.begin <= levels() ? monitor : silent;
    if (field) once.note(field->summary());
    const Level level(volumes.grid, images_->joined(), images_->mask(), field_for_series(field, limits, once));
    if (given_field_) {
      for (const std::string& warning : given_field_->check_against(level, problem_.scans[problem_.anchor]))
        once.warn(warning);
    }
    const auto write = [&](Estimation& estimation, const Estimate& estimate) {
      write_dwi_outputs({request_, *images_, field ? &*field : nullptr, estimation, estimate}, workspace, monitor);
    };
    steps_.compute(level, {[&] { return first_estimate(fitted); }, write}, backend, units, workspace, limits, monitor);
  }

  void finish(const Workspace& /*workspace*/, Monitor& /*monitor*/) override {}

 private:
  const DwiSession& session() const { return request_.session; }
  int64_t levels() const { return steps_.units().begin; }

  std::string plan_text() const {
    const EddySettings& settings = problem_.settings;
    return fmt::format(
        "Correcting {} volumes for {}eddy currents and movement {}; outlier slices are {}", problem_.volumes(),
        session().has_field() ? "susceptibility, " : "",
        settings.within.order > 0 ? fmt::format("within volumes (order {})", settings.within.order) : "between volumes",
        settings.outliers.replace ? "replaced" : "kept");
  }

  /// In Hz, where the head lies in the anchor. Empty if there is none.
  std::vector<float> field_for_series(const std::optional<FieldResult>& field, const Limits& limits,
                                      Monitor& monitor) const {
    const HostStage stage(monitor, "place_field");
    if (given_field_) return given_field_->read_hz();
    if (!field) return {};
    if (session().field_origin() != FieldOrigin::own_pair) return field->hz;
    std::vector<float> undistorted(field->hz.size());
    for (size_t at = 0; at < field->corrected.size(); ++at)
      undistorted[at % undistorted.size()] += field->corrected[at];
    PlacedField placed = place_field(field->hz, undistorted, images_->unweighted(), limits);
    if (placed.agreement.fell()) {
      const AcquiredSeries& reference = session().series()[session().reference()];
      monitor.warn(fmt::format(
          "the field makes {} ({}) agree worse with the series that it was fitted to: they correlate {:.2f}, and "
          "{:.2f} before. Check the axis and sign of each phase encoding",
          reference.image.name(), to_text(reference.direction), placed.agreement.after, placed.agreement.before));
    }
    return std::move(placed.hz);
  }

  /// Each series starts where the fit of the field found its b=0 volume.
  Estimate first_estimate(const std::optional<FieldEstimate>& fitted) const {
    Estimate estimate;
    for (size_t series = 0; series < session().series().size() && session().series()[series].is_kept; ++series) {
      const std::optional<DwiImages::Choice>& choice = images_->choice_of(series);
      const bool was_fitted = fitted && choice && images_->first_fitted() == 0;
      estimate.parameters.resize(session().first_volume_of(series + 1),
                                 {.pose = was_fitted ? rigid_inverse(fitted->to_reference[choice->place]) : Pose()});
    }
    if (problem_.settings.field_changes.is_modelled) {
      estimate.field_changes.hz_per_degree.resize(2 * session().header().grid().voxels());
    }
    return estimate;
  }

  DwiRequest request_;
  JobOutline outline_;
  EddyProblem problem_;
  EddySteps steps_;
  std::optional<FslImage> mask_;
  std::optional<FieldFile> given_field_;
  std::optional<DwiImages> images_;
};

}  // namespace

std::unique_ptr<Job> make_job(DwiRequest request) { return std::make_unique<DwiJob>(std::move(request)); }

}  // namespace twinvox
