#include "core/error.h"
#include "core/parallel.h"
#include "jobs/ct_jobs.h"

namespace twinvox {
namespace {

constexpr double weight_tolerance = 1e-6;

class WeightJob final : public ImageJob {
 public:
  explicit WeightJob(const WeightRequest& request)
      : projections_(request.projections, outline_, Projections::Rows::as_stored),
        redundancy_(projections_.geometry(), projections_.grid(), request.options, outline_.findings) {
    if (projections_.geometry().cylinder_radius != 0) {
      throw InputError("{} has a cylindrical detector, and these weights are for a flat one; rebin the projections",
                       request.projections.geometry.string());
    }
    Grid widened = projections_.grid();
    widened.origin = widened.position(to_vector({-redundancy_.first_measured_column(), 0, 0}));
    widened.size[0] = redundancy_.padded_columns();
    declare_output(request.output, widened, weight_tolerance);
    outline_.units = widened.size[2];
    outline_.share_granule = 1;
  }

  void compute(Backend& backend, Range units, const Workspace& workspace, const Limits& limits,
               Monitor& monitor) override {
    const Source& source = projections_.views(workspace);
    const int64_t columns = grid().size[0], rows = grid().size[1];
    compute_planes(backend, units, workspace, limits, monitor, [&](Range views, std::span<float> pixels) {
      std::vector<float> weights(views.size() * columns);
      {
        const HostStage stage(monitor, "read");
        parallel_for(views.size(), [&](int64_t slot) {
          read_widened(source, views.begin + slot, std::span(weights).subspan(slot * columns, columns),
                       pixels.subspan(slot * rows * columns, rows * columns));
        });
      }
      const Stopwatch clock;
      backend.ct().weight_columns({columns, rows, views.size()}, weights, pixels);
      monitor.add_seconds("weight", clock.seconds());
    });
  }

 private:
  void check_inputs(const Workspace& workspace, Monitor& monitor) override { projections_.check(workspace, monitor); }

  void read_widened(const Source& source, int64_t view, std::span<float> weights, std::span<float> widened) const {
    const int64_t columns = source.grid().size[0], rows = source.grid().size[1];
    std::vector<float> measured(columns * rows);
    source.read(view, {0, rows}, measured);
    redundancy_.weigh(view, {0, rows}, weights.subspan(redundancy_.first_measured_column(), columns), measured);
    std::ranges::fill(widened, 0.0F);
    for (int64_t row = 0; row < rows; ++row) {
      std::copy_n(&measured[row * columns], columns,
                  &widened[row * grid().size[0] + redundancy_.first_measured_column()]);
    }
  }

  Projections projections_;
  ct::Redundancy redundancy_;
};

}  // namespace

std::unique_ptr<Job> make_job(const WeightRequest& request) { return std::make_unique<WeightJob>(request); }

}  // namespace twinvox
