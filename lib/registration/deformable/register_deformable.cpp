#include "registration/deformable/register_deformable.h"

#include "registration/deformable/figures.h"
#include "registration/resample/fields.h"

namespace twinvox::registration {
namespace {

constexpr const char *affine_record = "affine-fit", *deformation_record = "deformation";

RegisteredSeries within_field_of_view(RegisteredSeries series) {
  series.look_for_field_of_view();
  return series;
}

RegisterSettings rough_and_affine(RegisterSettings settings) {
  settings.model = Model::affine;
  settings.is_rough = true;
  return settings;
}

void each_array_of(DeformationFit& fit, const auto& visit) {
  visit("coefficients", fit.deformation.coefficients);
  visit("contrast", fit.contrast);
  visit("voxel_mm", fit.voxel_mm);
  visit("size_mm", fit.size_mm);
  visit("similarity", fit.similarity);
  visit("was_smoothed", fit.was_smoothed);
  visit("landmarks", fit.landmarks);
}

}  // namespace

RegisterDeformable::RegisterDeformable(RegisteredSeries fixed, RegisteredSeries moving,
                                       const RegisterSettings& settings, const DeformationSettings& deformation,
                                       DeformableOutputs outputs, Findings& findings)
    : pair_(within_field_of_view(std::move(fixed)), within_field_of_view(std::move(moving)), rough_and_affine(settings),
            findings),
      settings_(deformation),
      outputs_(std::move(outputs)),
      findings_(findings) {
  const Source& image = pair_.moving().image();
  if (image.volumes() > 1) {
    throw InputError("{} has {} volumes, and --model deformable takes one; split it, and register each", image.name(),
                     image.volumes());
  }
  const Grid &grid = pair_.fixed().grid(), &back = image.grid();
  if (outputs_.resampled) outputs_.resampled->set_grid(grid);
  if (outputs_.warp != nullptr) outputs_.warp->set_layout(grid, 3);
  if (outputs_.inverse_warp != nullptr) outputs_.inverse_warp->set_layout(back, 3);
  if (outputs_.jacobian != nullptr) outputs_.jacobian->set_layout(grid, 1);
  // The resolution that fits is only known with the samples; see deform().
  const int64_t later = std::max({4 * grid.samples(), outputs_.inverse_warp != nullptr ? 12 * back.samples() : 0,
                                  outputs_.resampled ? outputs_.resampled->host_bytes({}) - 4 * back.samples() : 0});
  outline_ = {.units = 3,
              .least_host_bytes = pair_.host_bytes() + 12 * grid.samples() + later,
              .held_in_memory = "the two volumes, their pyramids and the field"};
}

/// Takes what the first units have left, unless this process computed it.
void RegisterDeformable::recall(const Store& store, int64_t units) {
  if (units <= affine_unit) return;
  const Record affine = store.require(affine_record);
  each_array(fit_, [&](const char* name, auto& value) { affine.get(name, value); });
  if (units <= deformation_unit || deformed_) return;
  const Record record = store.require(deformation_record);
  double knot_mm = 0;
  record.get("knot_mm", knot_mm);
  deformed_ = {Deformation(pair_.fixed().grid(), fit_.transform, knot_mm)};
  each_array_of(*deformed_, [&](const char* name, auto& value) { record.get(name, value); });
}

void RegisterDeformable::compute(Range units, const Context& context) {
  for (int64_t unit = units.begin; unit < units.end; ++unit) {
    recall(context.store, unit);
    if (unit < output_unit || outputs_.overlay) read_input(context.monitor);
    Record record;
    const auto put = [&](const char* name, const auto& value) { record.put(name, value); };
    if (unit == affine_unit) {
      fit_ = pair_.fit(context);
      fit_.has_converged = true;  // The deformation takes up what is left.
      each_array(fit_, put);
      context.store.save(affine_record, record);
    } else if (unit == deformation_unit) {
      Context rest = context;
      rest.limits.memory.host = std::max<int64_t>(0, rest.limits.memory.host - pair_.host_bytes());
      deformed_ = deform(pair_.fixed_pyramid(), pair_.moving_pyramid(), fit_.transform, settings_, rest);
      put("knot_mm", deformed_->deformation.knots().spacing.x);
      each_array_of(*deformed_, put);
      context.store.save(deformation_record, record);
    } else {
      write_outputs(context);
    }
    context.monitor.advance(1);
    context.monitor.finished({unit, unit + 1});
  }
}

DisplacementField RegisterDeformable::field() {
  if (!deformed_->field) deformed_->field = deformed_->deformation.field();
  return *deformed_->field;
}

void RegisterDeformable::write_outputs(const Context& context) {
  Monitor& monitor = context.monitor;
  const Range planes{0, pair_.fixed().grid().size[2]};
  {
    const HostStage stage(monitor, "write");
    if (outputs_.warp != nullptr) write_field(field(), *outputs_.warp);
    const Samples jacobian = outputs_.jacobian != nullptr || outputs_.overlay ? jacobian_of(field()) : Samples();
    if (outputs_.jacobian != nullptr) outputs_.jacobian->write_planes(planes, jacobian.all());
    if (outputs_.overlay) {
      Overlay overlay = pair_.overlay(fit_);
      overlay.field = field();
      overlay.jacobian = jacobian.all();
      overlay.deformation = figures_of(*deformed_);
      outputs_.overlay(overlay);
    }
  }
  Samples values = pair_.unload();
  if (const std::optional<ResampledSeries>& series = outputs_.resampled) {
    series->write(0, series->load(0, std::move(values), pair_.moving().padding(), monitor), field(), planes, context,
                  [](Range) {});
  }
  if (Sink* const sink = outputs_.inverse_warp) {
    const Stopwatch clock;
    const DisplacementField back = field_of(Warp(field()).inverse(), sink->grid(), context);
    monitor.add_seconds("invert", clock.seconds());
    const HostStage stage(monitor, "write");
    write_field(back, *sink);
  }
}

void RegisterDeformable::finish(const Context& context) {
  recall(context.store, outline_.units);
  announce_fits({&fit_, 1}, grid_centre(pair_.fixed().grid()), context.monitor);
  announce_deformation(*deformed_, context.monitor, findings_);
}

bool RegisterDeformable::resume(const RangeSet& finished, const Store& store) {
  return store.load(affine_record) && (finished.count() <= deformation_unit || store.load(deformation_record));
}

Box RegisterDeformable::written_by(Range units, const Sink& sink) const {
  const int64_t volumes = &sink == outputs_.warp || &sink == outputs_.inverse_warp ? 3 : 1;
  return planes_of(sink.grid().size, {0, units.contains(output_unit) ? volumes * sink.grid().size[2] : 0});
}

std::string RegisterDeformable::landmarks_text() const {
  const Affine to_index = inverse(index_to_world(pair_.moving().grid()));
  std::string text;
  for (const Landmark& landmark : deformed_->landmarks) {
    const Vec3 index = to_index(landmark.moved);
    text += fmt::format("{} {} {}\n", index.x, index.y, index.z);
  }
  return text;
}

}  // namespace twinvox::registration
