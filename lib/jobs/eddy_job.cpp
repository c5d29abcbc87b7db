#include "backend/require_within.h"
#include "cpu/backend.h"
#include "dwi/topup/agreement.h"
#include "dwi/topup/unwarping.h"
#include "jobs/eddy_inputs.h"
#include "jobs/eddy_outputs.h"
#include "jobs/eddy_page.h"
#include "jobs/eddy_steps.h"
#include "jobs/sequence.h"

namespace twinvox {
namespace {

/// With the wrong sign a field doubles the distortion, which only b=0 volumes of two phase encodings show.
void warn_of_wrong_sign(const EddyRequest& request, const Estimation& estimation, const Estimate& estimate,
                        Monitor& monitor) {
  const EddyProblem& problem = estimation.problem();
  const Level& level = estimation.level();
  if (level.field_hz().empty() || problem.shells.front().is_weighted()) return;
  const std::vector<int64_t>& unweighted = problem.shells.front().volumes;
  std::vector<Encoding> scans(unweighted.size());
  std::ranges::transform(unweighted, scans.begin(), [&](int64_t n) { return problem.scans[n]; });
  if (first_contrasting(scans) == std::ssize(scans)) return;

  const HostStage stage(monitor, "check");
  const std::array pair{unweighted.front(), unweighted[first_contrasting(scans)]};
  const std::vector<EpiWarp> warps = estimation.correction_for(estimate).warps;
  const Unwarper unwarper(level.grid(), level.field_hz(), cubic_interpolator());
  std::array<std::vector<float>, 2> after;
  for (const int k : {0, 1}) {
    after[k].resize(level.grid().voxels());
    // On the CPU, since the series may fill the GPU.
    unwarper.unwarp(level.view().volume(pair[k]), {warps[pair[k]]}, cpu::make_backend()->dwi(), 0, after[k]);
  }
  const Agreement agreement{bright_correlation(level.view().volume(pair[0]), level.view().volume(pair[1])),
                            bright_correlation(after[0], after[1])};
  if (const auto warning = warning_of(agreement, fmt::format("volumes {} and {}", pair[0], pair[1]))) {
    monitor.warn(fmt::format("{}. Check that the signs in {} are those that the field was found with", *warning,
                             request.tables.acqp.string()));
  }
}

class EddyJob final : public Job {
 public:
  explicit EddyJob(EddyRequest request)
      : request_(std::move(request)), inputs_(request_, outline_), steps_(inputs_.problem(), 0) {
    outline_.outputs = eddy_outputs(request_, inputs_.problem().volumes());
    outline_.disk = eddy_disk(request_, inputs_.problem().volumes(), inputs_.series().grid().voxels());
    if (!request_.page.empty()) outline_.outputs.push_back({request_.page});
    outline_.units = steps_.units().end;
    outline_.findings.notes.insert(outline_.findings.notes.end(), request_.notes.begin(), request_.notes.end());
    outline_.findings.details["iterations"] = steps_.iterations();
  }

  const JobOutline& outline() const override { return outline_; }

  bool can_resume(const Workspace& workspace, const RangeSet& finished) const override {
    return can_resume_sequence(outline_, workspace, finished,
                               [&](int64_t done) { return steps_.has_state(workspace, done); });
  }

  std::uint32_t checksum(const Workspace& workspace, Range units) const override {
    return checksum_of_sequence(outline_, workspace, units);
  }

  /// The series is checked by whichever process reads it, so that it is decoded and held only once.
  void prepare(const Workspace& /*workspace*/, const Limits& limits, Monitor& /*monitor*/) override {
    inputs_.read_mask();
    const int64_t series_bytes = 4 * inputs_.series().volumes() * inputs_.series().grid().voxels();
    require_within(limits, {series_bytes * 9 / 4, 0}, "the series and its corrected copy");
  }

  void preload() override { inputs_.level(); }

  void compute(Backend& backend, Range units, const Workspace& workspace, const Limits& limits,
               Monitor& monitor) override {
    {
      const HostStage stage(monitor, "read");
      inputs_.level();
    }
    if (const auto& warning = inputs_.wild_warning(); warning && units.begin == 0) monitor.warn(*warning);
    const auto write = [&](Estimation& estimation, const Estimate& estimate) {
      write_eddy_outputs(request_, inputs_.series().header(), estimation, estimate, workspace, monitor);
      if (!request_.page.empty())
        write_atomically(workspace.staged(request_.page), eddy_page(request_.base, estimation, estimate).text());
      warn_of_wrong_sign(request_, estimation, estimate, monitor);
    };
    steps_.compute(inputs_.level(), {[&] { return inputs_.initial_estimate(); }, write}, backend, units, workspace,
                   limits, monitor);
  }

  void finish(const Workspace& /*workspace*/, Monitor& /*monitor*/) override {}

 private:
  EddyRequest request_;
  JobOutline outline_;
  EddyInputs inputs_;
  EddySteps steps_;
};

}  // namespace

std::unique_ptr<Job> make_job(EddyRequest request) { return std::make_unique<EddyJob>(std::move(request)); }

}  // namespace twinvox
