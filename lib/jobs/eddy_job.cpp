#include <algorithm>
#include <numeric>

#include "backend/require_within.h"
#include "io/estimate_file.h"
#include "jobs/eddy_inputs.h"
#include "jobs/eddy_outputs.h"
#include "jobs/eddy_page.h"

namespace twinvox {
namespace {

/// Joined runs may have been scaled differently. The mean of a whole b=0 volume hardly changes with movement.
void warn_of_uneven_gain(const Study& study, const Level& level, Monitor& monitor) {
  if (study.shells.front().is_weighted()) return;
  std::vector<std::pair<double, int64_t>> totals;
  for (const int64_t n : study.shells.front().volumes) {
    const std::span<const float> volume = level.view().volume(n);
    totals.emplace_back(std::accumulate(volume.begin(), volume.end(), 0.0), n);
  }
  const auto [dimmest, brightest] = std::ranges::minmax(totals);
  if (brightest.first <= 1.08 * dimmest.first) return;
  monitor.warn(
      fmt::format("b=0 volume {} is over 8% brighter than volume {}, which can hide outliers or invent them; "
                  "if runs were joined, scale them to the same b=0 mean",
                  brightest.second, dimmest.second));
}

/// The units are the coarse search, each iteration, the last look at outliers and shells, and the outputs.
class EddyJob final : public Job {
 public:
  explicit EddyJob(EddyRequest request) : request_(std::move(request)), inputs_(request_, outline_) {
    outline_.outputs = eddy_outputs(request_, inputs_.study().volumes());
    if (!request_.page.empty()) outline_.outputs.push_back({request_.page});
    outline_.units = iterations() + 3;
    outline_.findings.notes.insert(outline_.findings.notes.end(), request_.notes.begin(), request_.notes.end());
    outline_.findings.details["iterations"] = iterations();
  }

  const JobOutline& outline() const override { return outline_; }

  bool can_resume(const Workspace& workspace, const RangeSet& finished) const override {
    const int64_t done = finished.count();
    if (finished.ranges().front() != Range{0, done}) return false;
    if (done < outline_.units) return read_estimate(estimate_path(workspace, done - 1)).has_value();
    return std::ranges::all_of(
        outline_.outputs, [&](const Output& output) { return std::filesystem::exists(workspace.staged(output.path)); });
  }

  /// The series is checked by whichever process reads it, so that it is decoded and held only once.
  void prepare(const Workspace& /*workspace*/, const Limits& limits, Monitor& /*monitor*/) override {
    inputs_.read_mask();
    const int64_t series_bytes = 4 * inputs_.series().volumes() * inputs_.series().lattice().voxels();
    require_within(limits, {series_bytes * 9 / 4, 0}, "the series and its corrected copy");
  }

  void preload() override { inputs_.level(); }

  void compute(Backend& backend, Range units, const Workspace& workspace, const Limits& limits,
               Monitor& monitor) override {
    {
      const HostStage stage(monitor, "read");
      inputs_.level();
    }
    Estimate estimate = units.begin == 0 ? inputs_.initial_estimate()
                                         : read_estimate(estimate_path(workspace, units.begin - 1)).value();
    std::optional<Level> moved;
    auto estimation =
        std::make_unique<Estimation>(inputs_.study(), inputs_.level(), backend.dwi(), limits.memory.device, monitor);
    for (int64_t unit = units.begin; unit < units.end; ++unit) {
      if (unit + 1 < outline_.units) {
        estimate_unit(unit, *estimation, estimate, monitor);
        const HostStage stage(monitor, "checkpoint");
        write_estimate(estimate_path(workspace, unit), estimate);
        // The last few units may not have been reported when a run ends, so those before them must survive.
        std::filesystem::remove(estimate_path(workspace, unit - 4));
      } else {
        if (const std::optional<Pose> back = move_to_reference(inputs_.study(), estimate)) {
          estimation.reset();
          moved.emplace(inputs_.level(), *back);
          estimation =
              std::make_unique<Estimation>(inputs_.study(), *moved, backend.dwi(), limits.memory.device, monitor);
        }
        write_eddy_outputs(request_, inputs_.series().header(), *estimation, estimate, workspace, monitor);
        if (!request_.page.empty()) write_eddy_page(request_, *estimation, estimate, workspace);
      }
      monitor.advance(1);
      monitor.finished({unit, unit + 1});
    }
  }

  void finish(const Workspace& /*workspace*/, Monitor& /*monitor*/) override {}

 private:
  int64_t whole_iterations() const { return std::ssize(request_.settings.fwhm_mm); }
  int64_t movement_iterations() const { return whole_iterations() + std::ssize(request_.settings.within.fwhm_mm); }
  int64_t iterations() const { return movement_iterations() + request_.settings.field_changes.iterations; }

  static Path estimate_path(const Workspace& workspace, int64_t unit) {
    return workspace.scratch(fmt::format("estimate-{}", unit));
  }

  void estimate_unit(int64_t unit, Estimation& estimation, Estimate& estimate, Monitor& monitor) const {
    if (unit == 0) {
      warn_of_uneven_gain(inputs_.study(), estimation.level(), monitor);
      if (request_.settings.search_coarsely) estimation.search(estimate);
    } else if (unit <= movement_iterations()) {
      const bool is_within = unit > whole_iterations();
      const double step = is_within ? estimation.iterate_within(unit - whole_iterations() - 1, estimate)
                                    : estimation.iterate(request_.settings.fwhm_mm[unit - 1], estimate);
      if (unit == movement_iterations() && step > estimation.level().radius() / 70) {
        monitor.warn(
            fmt::format("a volume still moved by {:.1f} mm in the last iteration; raise --{}, and check the mask", step,
                        is_within ? "s2v_niter" : "niter"));
      }
    } else if (unit <= iterations()) {
      estimation.iterate_field_changes(estimate);
    } else {
      estimation.conclude(estimate);
      if (std::ranges::none_of(estimate.scores, [](const SliceScore& score) { return score.noise > 0; })) {
        const char* untested = "no slice was tested for outliers: only weighted slices with --ol_nvox mask voxels are";
        return request_.settings.outliers.replace ? monitor.warn(untested) : monitor.note(untested);
      }
      monitor.note(fmt::format("Outlier slices: {}{}", estimate.patches.size(),
                               estimate.patches.empty()             ? ""
                               : request_.settings.outliers.replace ? ", replaced"
                                                                    : ", kept; --repol replaces them"));
    }
  }

  EddyRequest request_;
  JobOutline outline_;
  EddyInputs inputs_;
};

}  // namespace

std::unique_ptr<Job> make_job(EddyRequest request) { return std::make_unique<EddyJob>(std::move(request)); }

}  // namespace twinvox
