#include "ct/fdk/fdk.h"

#include "core/parallel.h"
#include "core/text.h"
#include "ct/calibrate/calibrate.h"
#include "ct/fdk/reconstruct.h"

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
      to_gantry_(scan.to_gantry(settings.position, findings)) {
  if (settings.calibrate) {
    findings.corrects_first_release = true;
    check_calibratable(scan.geometry(), scan.grid());
    set_provisional_geometry();
  } else {
    set_geometry(scan.geometry(), settings.options, findings);
  }
  outline_.units = slices_.size();
  // Whole tiles of the GPU's kernel, where that leaves enough shares.
  outline_.share_granule = slices_.size() >= 256 ? 64 : slices_.size() >= 64 ? 16 : 1;
}

void Fdk::set_geometry(const Geometry& geometry, const FdkOptions& options, Findings& findings) {
  if (const std::optional<VolumeFit>& fit = settings_.fit)
    settings_.volume = seen_region(geometry).grid(fit->size, fit->spacing, transposed(to_gantry_));
  if (settings_.mask) mask_ = seen_region(geometry);
  check_grid(settings_.volume, "the output " + volume_.name());
  problem_.emplace(geometry, scan_.grid(), rotated(settings_.volume, to_gantry_), options, findings);
  if (settings_.slabs.count > problem_->slices())
    throw InputError("the volume has only {} slices; ask for no more slabs than that", problem_->slices());
  slices_ = settings_.slabs.number > 0 ? slices_of(settings_.slabs.number) : Range{0, problem_->slices()};
  volume_.set_layout(grid_of(slices_), 1);
  findings_.details["views"] = problem_->views();
  findings_.details["voxels"] = volume_.grid().samples();
}

// Calibration leaves the number of slices alone, so they are counted as if the axis were in the detector's middle.
// A guess that misses the detector then does no harm.
void Fdk::set_provisional_geometry() {
  const Grid& detector = scan_.grid();
  const double middle = column_position(detector, static_cast<double>(detector.size[0] - 1) / 2);
  const PixelMap map = scan_.geometry().views.front().pixel_map(Grid{});
  FdkOptions options = settings_.options;
  options.redundancy.displaced = DisplacedWeights::none;
  Findings premature;
  set_geometry(corrected(scan_.geometry(), {map.u({}) / map.w({}) - middle}), options, premature);
}

Findings Fdk::adopt_calibration(const Store& store) {
  Findings findings;
  set_geometry(calibrated_geometry(scan_, store), settings_.options, findings);
  return findings;
}

SeenRegion Fdk::seen_region(const Geometry& geometry) const {
  return {geometry, scan_.grid(), settings_.options.redundancy.displaced != DisplacedWeights::none};
}

Range Fdk::slices_of(int64_t slab) const {
  return {(slab - 1) * problem_->slices() / settings_.slabs.count, slab * problem_->slices() / settings_.slabs.count};
}

Grid Fdk::grid_of(Range slices) const {
  return part_of(settings_.volume, planes_of(settings_.volume.size, slices, problem_->slice_axis()));
}

void Fdk::prepare(const Context& context) {
  Monitor& monitor = context.monitor;
  // If each slab read every row, more machines would save no time.
  scan_.prepare(context, settings_.slabs.number > 0 && !settings_.calibrate
                             ? std::optional(problem_->rows_behind(problem_->slab(slices_).measured_rows))
                             : std::nullopt);
  if (const auto warning = scan_.warning_of_width(); warning && settings_.options.ramp.pad == 0) monitor.warn(*warning);
  if (!settings_.calibrate) return;
  calibrate_into_store(scan_, PoorFit::refuses, context, findings_);
  const Findings late = adopt_calibration(context.store);
  for (const std::string& note : late.notes) monitor.note(findings_.notes.emplace_back(note));
  for (const std::string& warning : late.warnings) monitor.warn(findings_.warnings.emplace_back(warning));
  for (const auto& [name, value] : late.details) findings_.details[name] = value;
}

void Fdk::compute(Range units, const Context& context) {
  const Source& views = scan_.views(context.store);
  if (settings_.calibrate) adopt_calibration(context.store);
  const Range slices{slices_.begin + units.begin, slices_.begin + units.end};
  const FdkPlan plan = plan_fdk(*problem_, views, slices, context.backend, context.limits, settings_.wishes);
  if (plan.shrank_to_fit_device) context.monitor.shrank_to_fit_device();
  context.monitor.note(fmt::format("Volume: {} voxels, {} slices and {} views at a time", to_text(volume_.grid().size),
                                   plan.slabs.front().size(), plan.capacity.batch_views));
  const auto write = [&](Box box, int64_t offset, std::span<const float> voxels) {
    std::vector<float> finished;
    if (mask_ || settings_.water) voxels = finished = masked_and_scaled(box, offset, voxels);
    Range& along = box[problem_->slice_axis()];
    along = {along.begin - slices_.begin, along.end - slices_.begin};
    volume_.write(box, offset, voxels);
  };
  SlabMonitor within_slab(context.monitor, slices_.begin);
  reconstruct(*problem_, views, plan, context.backend, write, within_slab);
}

std::vector<float> Fdk::masked_and_scaled(const Box& box, int64_t offset, std::span<const float> voxels) const {
  std::vector<float> values(voxels.begin(), voxels.end());
  for (int64_t at = 0; mask_ && at < std::ssize(values); ++at) {
    const int64_t line = (offset + at) / box[0].size();
    const Size3 index{box[0].begin + (offset + at) % box[0].size(), box[1].begin + line % box[1].size(),
                      box[2].begin + line / box[1].size()};
    if (!mask_->contains(to_gantry_ * settings_.volume.position(to_vector(index)))) values[at] = 0;
  }
  if (const std::optional<double> water = settings_.water)
    for (float& value : values) value = static_cast<float>(1000 * (value / *water - 1));
  return values;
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
              .reads_sources = settings.calibrate && (settings.fit || wants_geometry)};
}

void JoinSlabs::prepare(const Context& context) {
  if (outline_.reads_sources) Fdk::prepare(context);
  for (int64_t number = 1; number <= settings_.slabs.count; ++number) open_slab_(number, grid_of(slices_of(number)));
}

void JoinSlabs::compute(Range units, const Context& context) {
  if (outline_.reads_sources) adopt_calibration(context.store);
  for (int64_t unit = units.begin; unit < units.end; ++unit) {
    const HostStage stage(context.monitor, "write");
    const Range slices = slices_of(unit + 1);
    const std::unique_ptr<Source> slab = open_slab_(unit + 1, grid_of(slices));
    const Size3& size = slab->grid().size;
    const std::vector<Range> bands = split({0, size[1] * size[2]}, divide_up(mebibyte / 2, size[0]));
    parallel_for(std::ssize(bands), [&](int64_t band) {
      std::vector<float> voxels(bands[band].size() * size[0]);
      slab->read(0, bands[band], voxels);
      volume_.write(problem().box(slices), bands[band].begin * size[0], voxels);
    });
    context.monitor.advance(1);
    context.monitor.finished({unit, unit + 1});
  }
}

Box JoinSlabs::written_by(Range units, const Sink& sink) const {
  return Fdk::written_by({slices_of(units.begin + 1).begin, slices_of(units.end).end}, sink);
}

}  // namespace twinvox::ct
