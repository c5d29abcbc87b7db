#include "ct/fdk/fdk.h"

#include <atomic>

#include "core/parallel.h"
#include "core/text.h"
#include "ct/calibrate/calibrate.h"
#include "ct/fdk/reconstruct.h"
#include "ct/fdk/value_sample.h"

namespace twinvox::ct {
namespace {

/// Counts slices from the start of a slab.
class SlabMonitor final : public Monitor {
 public:
  SlabMonitor(Monitor& monitor, int64_t first) : Monitor(monitor), monitor_(monitor), first_(first) {}

  void advance(double units) override { monitor_.advance(units); }
  void finished(Range slices) override { monitor_.finished({slices.begin - first_, slices.end - first_}); }
  void add_seconds(const std::string& stage, double seconds) override { monitor_.add_seconds(stage, seconds); }

 private:
  Monitor& monitor_;
  int64_t first_;
};

}  // namespace

Fdk::Fdk(Scan& scan, const FdkSettings& settings, Sink& volume, Findings& findings)
    : settings_(settings),
      volume_(volume),
      scan_(scan),
      findings_(findings),
      placed_(scan, settings, settings.options.redundancy.displaced != DisplacedWeights::none, findings) {
  scan.require_axis("fdk");
  if (settings.slices) settings_.wishes.output_slices = settings.slices->size();
  Findings premature;
  set_problem(placed_.is_provisional() ? premature : findings);
  samples_values_ = settings.wants_value_sample && is_worth_sampling(*problem_, slices_);
  outline_.units = slices_.size();
  // Whole tiles of the GPU's kernel, where that leaves enough shares.
  outline_.share_granule = slices_.size() >= 256 ? 64 : slices_.size() >= 64 ? 16 : 1;
}

void Fdk::set_problem(Findings& findings) {
  check_grid(placed_.grid(), "the output " + volume_.name());
  FdkOptions options = settings_.options;
  options.minds_field_of_view = settings_.fit || settings_.mask;
  if (placed_.is_provisional()) options.redundancy.displaced = DisplacedWeights::none;
  problem_.emplace(placed_.geometry(), scan_.grid(), placed_.in_gantry(placed_.grid()), options, findings);
  if (settings_.slabs.count > problem_->slices())
    throw InputError("the volume has only {} slices; ask for no more slabs than that", problem_->slices());
  slices_ = settings_.slabs.number > 0 ? slices_of(settings_.slabs.number)
                                       : settings_.slices.value_or(Range{0, problem_->slices()});
  if (slices_.end > problem_->slices())
    throw InputError("--slices reaches beyond the volume, whose slices are 0:{}; choose some of those",
                     problem_->slices());
  volume_.set_layout(grid_of(slices_), 1);
  findings_.details["views"] = problem_->views();
  findings_.details["voxels"] = volume_.grid().samples();
}

void Fdk::adopt_calibration(const Store& store) {
  placed_.adopt_calibration(store);
  Findings said_before;
  set_problem(said_before);
}

Range Fdk::slices_of(int64_t slab) const {
  return {(slab - 1) * problem_->slices() / settings_.slabs.count, slab * problem_->slices() / settings_.slabs.count};
}

Grid Fdk::grid_of(Range slices) const {
  return part_of(placed_.grid(), planes_of(placed_.grid().size, slices, problem_->slice_axis()));
}

void Fdk::prepare(const Context& context) {
  Monitor& monitor = context.monitor;
  // If each slab read every row, more machines would save no time.
  const bool is_part = settings_.slabs.number > 0 || settings_.slices;
  // Only a calibrated geometry says which rows the slices need.
  const bool checks_later = settings_.slices && settings_.calibrate;
  scan_.prepare(context, checks_later                      ? Range{}
                         : is_part && !settings_.calibrate ? problem_->rows_read(slices_)
                                                           : std::nullopt);
  if (settings_.calibrate) placed_.calibrate(context, findings_);
  // The object may well cross the edge that lies beside the axis.
  if (const auto warning = scan_.warning_of_width(placed_.geometry()); warning && settings_.options.ramp.pad == 0)
    monitor.warn(*warning);
  if (!settings_.calibrate) return;
  Findings late;
  set_problem(late);
  announce_late(late, findings_, monitor);
  if (!checks_later) return;
  Monitor said_before(monitor);
  scan_.prepare({context.backend, context.limits, said_before, context.store}, problem_->rows_read(slices_));
}

std::vector<float> Fdk::sample_values(const Context& context) {
  return sample_of_values(placed_, problem_->box(slices_), scan_.views(context.store), scan_.unmended_views(),
                          settings_.options, context.limits);
}

void Fdk::compute(Range units, const Context& context) {
  const Source& views = scan_.views(context.store);
  if (settings_.calibrate) adopt_calibration(context.store);
  const Range slices{slices_.begin + units.begin, slices_.begin + units.end};
  const FdkPlan plan = plan_fdk(*problem_, views, slices, context.backend, context.limits, settings_.wishes,
                                scan_.raw_views(context.store));
  if (plan.shrank_to_fit_device) context.monitor.shrank_to_fit_device();
  context.monitor.note(fmt::format("Volume: {} voxels, {} slices and {} views at a time", to_text(volume_.grid().size),
                                   plan.slabs.front().size(), plan.capacity.batch_views));
  const auto write = [&](Box box, int64_t offset, std::span<const float> voxels) {
    if (placed_.changes_values()) {
      thread_local std::vector<float> finished;  // New pages for each piece would cost more than the copy.
      finished.assign(voxels.begin(), voxels.end());
      placed_.change_values(box, offset, finished);
      voxels = finished;
    }
    Range& along = box[problem_->slice_axis()];
    along = {along.begin - slices_.begin, along.end - slices_.begin};
    volume_.write(box, offset, voxels);
  };
  SlabMonitor within_slab(context.monitor, slices_.begin);
  const bool is_plain = !placed_.changes_values() && slices_.size() == problem_->slices();
  reconstruct(*problem_, views, plan, context.backend, write, within_slab, is_plain ? volume_.on_device() : nullptr);
}

bool Fdk::resume(const RangeSet& /*finished*/, const Store& store) {
  if (settings_.calibrate && holds_calibration(store)) adopt_calibration(store);  // The grid may depend on it.
  return true;
}

Box Fdk::written_by(Range units, const Sink& sink) const {
  return planes_of(sink.grid().size, units, problem_->slice_axis());
}

JoinSlabs::JoinSlabs(Scan& scan, const FdkSettings& settings, OpenSlab open_slab, bool wants_geometry, Sink& volume,
                     Findings& findings)
    : Fdk(scan, settings, volume, findings), open_slab_(std::move(open_slab)) {
  outline_ = {.units = settings.slabs.count,
              .share_granule = 1,
              .reads_sources = samples_values() || (settings.calibrate && (settings.fit || wants_geometry))};
}

void JoinSlabs::prepare(const Context& context) {
  if (outline_.reads_sources) Fdk::prepare(context);
  for (int64_t number = 1; number <= settings_.slabs.count; ++number) open_slab_(number, grid_of(slices_of(number)));
}

void JoinSlabs::compute(Range units, const Context& context) {
  if (outline_.reads_sources && settings_.calibrate) adopt_calibration(context.store);
  for (int64_t unit = units.begin; unit < units.end; ++unit) {
    const HostStage stage(context.monitor, "write");
    const Range slices = slices_of(unit + 1);
    const std::unique_ptr<Source> slab = open_slab_(unit + 1, grid_of(slices));
    const Size3& size = slab->grid().size;
    const std::vector<Range> bands = split({0, size[1] * size[2]}, divide_up(mebibyte / 2, size[0]));
    std::atomic<bool> reaches_one = false;
    parallel_for(std::ssize(bands), [&](int64_t band) {
      std::vector<float> voxels(bands[band].size() * size[0]);
      slab->read(0, bands[band], voxels);
      if (settings_.water && std::ranges::any_of(voxels, [](float value) { return std::abs(value) >= 1; }))
        reaches_one = true;
      volume_.write(problem().box(slices), bands[band].begin * size[0], voxels);
    });
    if (settings_.water && !reaches_one) {
      context.monitor.warn(
          fmt::format("{} lies wholly between -1 and 1, so it was probably made without --hounsfield, which --join "
                      "does not apply; make the slabs again with it",
                      slab->name()));
    }
    context.monitor.advance(1);
    context.monitor.finished({unit, unit + 1});
  }
}

Box JoinSlabs::written_by(Range units, const Sink& sink) const {
  return Fdk::written_by({slices_of(units.begin + 1).begin, slices_of(units.end).end}, sink);
}

}  // namespace twinvox::ct
