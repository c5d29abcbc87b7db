#include "ct/fdk/weight.h"

#include "backend/ct_operations.h"
#include "core/parallel.h"

namespace twinvox::ct {

Weight::Weight(Scan& scan, const RedundancyOptions& options, Sink& weighted, Findings& findings)
    : scan_(scan), redundancy_(scan.geometry(), scan.grid(), options, findings), weighted_(weighted) {
  if (scan.geometry().cylinder_radius != 0) {
    throw InputError("{} has a cylindrical detector, and these weights are for a flat one; rebin the projections",
                     scan.geometry_name());
  }
  Grid widened = scan.grid();
  widened.origin = widened.position(to_vector({-redundancy_.first_measured_column(), 0, 0}));
  widened.size[0] = redundancy_.padded_columns();
  weighted.set_layout(widened, 1);
  outline_ = {.units = widened.size[2], .share_granule = 1};
}

void Weight::compute(Range units, const Context& context) {
  const Source& source = scan_.views(context.store);
  const int64_t columns = weighted_.grid().size[0], rows = weighted_.grid().size[1];
  compute_planes(weighted_, units, context, [&](Range views, std::span<float> pixels) {
    std::vector<float> weights(views.size() * columns);
    {
      const HostStage stage(context.monitor, "read");
      parallel_for(views.size(), [&](int64_t slot) {
        read_widened(source, views.begin + slot, std::span(weights).subspan(slot * columns, columns),
                     pixels.subspan(slot * rows * columns, rows * columns));
      });
    }
    const Stopwatch clock;
    context.backend.ct().weight_columns({columns, rows, views.size()}, weights, pixels);
    context.monitor.add_seconds("weight", clock.seconds());
  });
}

void Weight::read_widened(const Source& source, int64_t view, std::span<float> weights,
                          std::span<float> widened) const {
  const int64_t columns = source.grid().size[0], rows = source.grid().size[1];
  std::vector<float> measured(columns * rows);
  source.read(view, {0, rows}, measured);
  redundancy_.weigh(view, {0, rows}, weights.subspan(redundancy_.first_measured_column(), columns), measured);
  std::ranges::fill(widened, 0.0F);
  for (int64_t row = 0; row < rows; ++row) {
    std::copy_n(&measured[row * columns], columns,
                &widened[row * weighted_.grid().size[0] + redundancy_.first_measured_column()]);
  }
}

}  // namespace twinvox::ct
