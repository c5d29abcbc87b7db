#include "jobs/dwi_job.h"

#include "backend/require_within.h"
#include "dwi/images.h"
#include "jobs/dwi_outputs.h"
#include "jobs/eddy_checks.h"
#include "jobs/eddy_steps.h"
#include "jobs/sequence.h"

namespace twinvox {
namespace {

Study study_of(const DwiRequest& request) {
  const DwiSession& session = request.session;
  const int64_t slices = session.header().lattice().size.z;
  Study study(session.scans(), session.slice_groups().empty() ? multiband_groups(slices, 1, 0) : session.slice_groups(),
              request.eddy.settings, session.has_field());
  study.anchor = study.settings.reference;  // The field was fitted where that volume lies.
  return study;
}

/// The units are the levels of the field, if there is a reversed series, and then eddy's.
class DwiJob final : public Job {
 public:
  explicit DwiJob(DwiRequest request)
      : request_(std::move(request)),
        outline_(session().outline()),
        study_(study_of(request_)),
        steps_(study_, session().has_field() ? std::ssize(request_.topup.levels) : 0) {
    const FslImage& first = session().series().front().image;
    check_series_size(first.name(), first.lattice().size, study_.volumes());
    check_study(study_, request_.eddy);
    if (!request_.mask.empty()) {
      check_mask(mask_.emplace(request_.mask), first);
      std::ranges::copy(mask_->files(), std::back_inserter(outline_.inputs));
    }
    std::ranges::copy(request_.other_inputs, std::back_inserter(outline_.inputs));
    outline_.outputs = dwi_outputs(request_);
    outline_.disk = request_.eddy.output_type.disk_for((study_.volumes() + 2) * first.lattice().voxels());
    outline_.units = steps_.units().end;
    outline_.findings.details = {{"volumes", study_.volumes()},
                                 {"voxels", first.lattice().voxels()},
                                 {"shells", std::ranges::count_if(study_.shells, &Shell::is_weighted)},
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
    const int64_t volume_bytes = 4 * session().header().lattice().voxels();
    require_within(limits, {volume_bytes * (study_.volumes() * 9 / 4 + 16), 0}, "the series and its corrected copy");
  }

  void preload() override {
    if (!images_) images_.emplace(session(), mask_ ? &*mask_ : nullptr);
  }

  void compute(Backend& backend, Range units, const Workspace& workspace, const Limits& limits,
               Monitor& monitor) override {
    {
      const HostStage stage(monitor, "read");
      preload();
    }
    if (units.begin == 0) std::ranges::for_each(images_->notes(), [&](const std::string& note) { monitor.note(note); });
    const EncodedVolumes& unweighted = images_->unweighted();
    fit_field_levels(unweighted, request_.topup, intersection(units, {0, levels()}), backend, workspace, limits,
                     monitor);
    if (units.end <= levels()) return;

    std::optional<FieldEstimate> fitted;
    std::optional<FieldResult> field;
    if (levels() > 0)
      field.emplace(unweighted, fitted.emplace(field_after(levels(), workspace).value()), backend, limits);
    if (field && units.begin <= levels()) monitor.note(field->summary());
    const Level level(unweighted.lattice, images_->joined(), images_->mask(), field ? field->hz : std::vector<float>());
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
    const EddySettings& settings = study_.settings;
    return fmt::format(
        "Correcting {} volumes for {}eddy currents and movement {}; outlier slices are {}", study_.volumes(),
        levels() > 0 ? "susceptibility, " : "",
        settings.within.order > 0 ? fmt::format("within volumes (order {})", settings.within.order) : "between volumes",
        settings.outliers.replace ? "replaced" : "kept");
  }

  /// Each series starts where the fit of the field found its first b=0 volume.
  Estimate first_estimate(const std::optional<FieldEstimate>& fitted) const {
    Estimate estimate;
    for (size_t series = 0; series < session().series().size() && session().series()[series].is_kept; ++series) {
      const std::optional<int64_t> place = images_->place_of(series);
      estimate.placements.resize(session().first_volume_of(series + 1),
                                 {.pose = fitted && place ? inverse(fitted->to_reference[*place]) : Pose()});
    }
    if (study_.settings.field_changes.is_modelled) {
      estimate.field_changes.hz_per_degree.resize(2 * session().header().lattice().voxels());
    }
    return estimate;
  }

  DwiRequest request_;
  JobOutline outline_;
  Study study_;
  EddySteps steps_;
  std::optional<FslImage> mask_;
  std::optional<DwiImages> images_;
};

}  // namespace

std::unique_ptr<Job> make_job(DwiRequest request) { return std::make_unique<DwiJob>(std::move(request)); }

}  // namespace twinvox
