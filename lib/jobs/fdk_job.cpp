#include <fmt/core.h>

#include "ct/fdk.h"
#include "jobs/ct_jobs.h"

namespace twinvox {
namespace {

constexpr double fdk_tolerance = 1e-4;

class FdkJob final : public ImageJob {
 public:
  explicit FdkJob(const FdkRequest& request) : projections_(request.projections, outline_), wishes_(request.wishes) {
    declare_output(request.output, request.volume, fdk_tolerance);
    problem_.emplace(projections_.geometry(), projections_.grid(), request.volume, request.options, outline_.findings);
    outline_.units = problem_->slices();
    outline_.share_granule = problem_->slices() >= 256 ? 64 : problem_->slices() >= 64 ? 16 : 1;
    outline_.findings.details["views"] = problem_->views();
    outline_.findings.details["voxels"] = request.volume.samples();
  }

  void compute(Backend& backend, Range slices, const Workspace& workspace, const Limits& limits,
               Monitor& monitor) override {
    const ct::ViewSource& views = projections_.views(workspace);
    const ct::FdkPlan plan = ct::plan_fdk(*problem_, views, slices, backend, limits, wishes_);
    if (plan.shrank_to_fit_device) monitor.shrank_to_fit_device();
    monitor.note(fmt::format("Volume: {} voxels, {} slices and {} views at a time", to_text(grid().size),
                             plan.slabs.front().size(), plan.capacity.batch_views));
    const ImageWriter volume = writer(workspace);
    const auto write = [&](const Box& box, int64_t offset, std::span<const float> voxels) {
      volume.write(box, offset, voxels);
    };
    ct::reconstruct(*problem_, views, plan, backend, write, monitor);
  }

 private:
  void check_inputs(const Workspace& workspace) override { projections_.check(workspace); }

  Projections projections_;
  ct::PlanWishes wishes_;
  std::optional<ct::FdkProblem> problem_;
};

}  // namespace

std::unique_ptr<Job> make_job(const FdkRequest& request) { return std::make_unique<FdkJob>(request); }

}  // namespace twinvox
