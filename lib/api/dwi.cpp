#include "api/acquisition.h"
#include "api/option_rows.h"
#include "dwi/topup/topup.h"

namespace twinvox::v1 {

struct TopupResult::Values {
  /// Where one of topup's series lay in its first b=0 volume.
  struct Position {
    twinvox::Encoding scan;
    Pose from_field;
  };

  Report report;
  Image field, corrected;
  std::vector<std::array<double, 6>> movements;
  SplineField spline;
  std::vector<Position> positions;
};

namespace {

constexpr const char* phase_encodings = "the phase encodings";
const TableNames table_names{"the b-values", "the gradient table", phase_encodings, phase_encodings};

TopupSettings topup_settings(Call& call, const Options& options) {
  cli::TopupModelOptions model;
  Hidden::ValuesOf<Options> values = Hidden::values_of(options);
  values.texts.emplace("config", cli::usual_topup_configuration);
  return model.settings(call.parse(model.group().options, values));
}

GivenField field_of_topup(Call& call, const Hidden::ValuesOf<TopupResult>& fitted, const SeriesSource& series) {
  if (fitted.positions.empty()) refuse("the field is empty; give what topup() returned");
  series.require_grid_of(JoinedVolumes(call.source(fitted.field, "topup's field")), "Run topup on images of this grid");
  const Int3 knots = fitted.spline.counts(), spacings = fitted.spline.spacings();
  return {.image = std::make_shared<ArraySeries>("topup's field", twinvox::Grid{{knots.x, knots.y, knots.z}},
                                                 fitted.spline.coefficients),
          .grid = series.grid(),
          .knot_voxels = narrowed(to_vector({spacings.x, spacings.y, spacings.z}))};
}

/// From where the field was measured to each series.
std::vector<Pose> poses_of(Call& call, const Hidden::ValuesOf<TopupResult>& fitted,
                           const std::vector<AcquiredSeries>& series) {
  const auto is_like = [](const AcquiredSeries& one, const auto& position) {
    return is_encoded_alike(one.scans[0], position.scan);
  };
  const bool has_same_order = std::ranges::equal(series, fitted.positions, is_like);
  std::vector<Pose> poses;
  for (const AcquiredSeries& one : series) {
    const auto found = has_same_order ? fitted.positions.begin() + std::ssize(poses)
                                      : std::ranges::find_if(fitted.positions, std::bind_front(is_like, one));
    if (found == fitted.positions.end())
      call.findings.warn("topup had no series with the phase encoding of {}, which is taken to be unmoved",
                         one.image->name());
    call.depends_on(to_eddy(poses.emplace_back(found == fitted.positions.end() ? Pose() : found->from_field)));
  }
  return poses;
}

/// Knows all of eddy's options, as its checks need, and refuses those that the library does not take.
cli::Arguments eddy_arguments(Call& call, cli::EddyOptions& given, const Options& options) {
  const cli::Arguments known(eddy_rows(given), Hidden::values_of(options).texts);
  return call.parse(all_eddy_rows(given), Hidden::values_of(options), false);
}

SliceGroups shared_slice_groups(const std::vector<AcquiredSeries>& series) {
  for (const AcquiredSeries& one : series) {
    if (one.slice_groups != series.front().slice_groups)
      refuse("{} does not share the slice timing of {}; give all series the same, or none", one.image->name(),
             series.front().image->name());
  }
  return series.front().slice_groups;
}

}  // namespace

Report TopupResult::report() const { return Hidden::values_of(*this).report; }
Image TopupResult::field() const { return Hidden::values_of(*this).field; }
Image TopupResult::corrected() const { return Hidden::values_of(*this).corrected; }
std::vector<std::array<double, 6>> TopupResult::movements() const { return Hidden::values_of(*this).movements; }

TopupResult topup(std::span<const Acquisition> series, const Options& options, const RunOptions& run) {
  Hidden::ValuesOf<TopupResult> result;
  result.report = call("topup", run, [&](Call& call) -> Operation& {
    const TopupSettings settings = topup_settings(call, options);
    const std::vector<AcquiredSeries> opened = open_series(call, series, call.findings);
    const auto is_unweighted = std::not_fn(&twinvox::Encoding::is_weighted);
    std::vector<twinvox::Encoding> scans;
    const JoinedVolumes& volumes = join_series(call, opened, is_unweighted, scans);
    const auto take = [&, opened, is_unweighted](const FieldEstimate& estimate, const FieldResult& found) {
      result = {.field = image_like(volumes, found.hz),
                .corrected = image_like(volumes, found.corrected),
                .spline = found.stored};
      std::ranges::transform(estimate.to_reference, back_inserter(result.movements), to_eddy);
      int64_t first = 0;
      for (const AcquiredSeries& one : opened) {
        result.positions.push_back({one.scans[0], rigid_inverse(estimate.to_reference[first])});
        first += std::ranges::count_if(one.scans, is_unweighted);
      }
    };
    return call.keep<Topup>(volumes, scans, "the list of series", settings, take, call.findings);
  });
  return Hidden::made<TopupResult>(std::move(result));
}

Report applytopup(std::span<const Acquisition> series, const TopupResult& field, const Output& corrected,
                  const Options& options, const RunOptions& run) {
  return call("applytopup", run, [&](Call& call) -> Operation& {
    ApplyTopupSettings settings;
    call.parse(cli::applytopup_options(settings), Hidden::values_of(options));
    const auto& opened = call.keep<std::vector<AcquiredSeries>>(open_series(call, series, call.findings));
    const SeriesSource& first = *opened.front().image;
    const GivenField given = field_of_topup(call, Hidden::values_of(field), first);
    std::vector<DistortedSeries> distorted;
    for (const Pose& pose : poses_of(call, Hidden::values_of(field), opened))
      distorted.push_back({opened[distorted.size()].image.get(), opened[distorted.size()].scans[0], pose});
    Sink& sink = call.sink(corrected);
    sink.set_layout(first.stored_grid(), first.volumes());
    const auto open_sink = [&](Monitor&) -> VolumeSink {
      return [&, next = int64_t{0}](std::span<float> samples) mutable {
        first.reorient(samples);
        const int64_t start = std::exchange(next, next + std::ssize(samples) / first.grid().slice_voxels());
        sink.write_planes({start, next}, samples);
      };
    };
    return call.keep<ApplyTopup>(distorted, phase_encodings, given, settings, open_sink, call.findings);
  });
}

EddyResult eddy(std::span<const Acquisition> series, const Options& options, const TopupResult& field,
                const RunOptions& run) {
  Hidden::ValuesOf<EddyResult> result;
  result.report = call("eddy", run, [&](Call& call) -> Operation& {
    const auto& fitted = Hidden::values_of(field);
    const std::vector<AcquiredSeries> opened = open_series(call, series, call.findings);
    const SliceGroups groups = shared_slice_groups(opened);
    cli::EddyOptions given;
    const cli::Arguments arguments = eddy_arguments(call, given, options);
    arguments.apply();
    if (given.request.mask.empty()) refuse("eddy needs --mask, the brain on the grid of the series");
    if (!fitted.positions.empty() && !given.request.field.empty())
      refuse("give the result of topup or --field, not both");
    if (groups.empty() && given.request.settings.within.order > 0)
      refuse("--mporder needs the order of the slices; give each series its slice times");
    // The checks know these two by the files that they would come from.
    if (!fitted.positions.empty()) given.request.topup = "topup";
    if (!groups.empty()) given.request.sidecar = "slice times";
    const EddyRequest request = given.completed(arguments, {});

    std::vector<twinvox::Encoding> scans;
    const JoinedVolumes& volumes = join_series(call, opened, [](const twinvox::Encoding&) { return true; }, scans);
    const SeriesSource& mask = *one_volume(call, request.mask);
    EddyInputs inputs{
        .series = volumes,
        .mask = mask,
        .scans = scans,
        .slice_groups =
            groups.empty() ? multiband_groups(volumes.grid().size.z, request.multiband, request.removed_slice) : groups,
        .tables = table_names,
        .fills_empty_planes = request.fill_empty_planes};
    if (!fitted.positions.empty()) inputs.field = field_of_topup(call, fitted, volumes);
    if (const std::shared_ptr<const SeriesSource> hz = one_volume(call, request.field)) {
      hz->require_grid_of(volumes);
      inputs.field = {hz, volumes.grid()};
    }
    const auto take = [&, request](Estimation& estimation, const Estimate& estimate) {
      take_tables(estimation, estimate, result);
      result.corrected = image_on(volumes.stored_grid(), std::ssize(result.b_values), [&](const VolumeSink& sink) {
        resampled_series(estimation, estimate, estimation.problem().settings.outliers.replace, sink);
      });
      take_images(request, volumes, estimation, estimate, result);
      const std::vector<uint8_t> brain = read_mask(mask, volumes);
      result.mask = image_like(volumes, {brain.begin(), brain.end()});
    };
    auto& operation = call.keep<Eddy>(inputs, request.settings, take, call.findings);
    if (fitted.positions.empty()) return operation;
    auto next = operation.start().parameters.begin();
    const std::vector<Pose> poses = poses_of(call, fitted, opened);
    for (size_t k = 0; k < poses.size(); ++k)
      next = std::fill_n(next, opened[k].scans.size(), VolumeParameters{poses[k]});
    return operation;
  });
  return Hidden::made<EddyResult>(std::move(result));
}

EddyResult dwi(std::span<const Acquisition> series, const Options& options, const Options& for_eddy,
               const Options& for_topup, const RunOptions& run) {
  Hidden::ValuesOf<EddyResult> result;
  result.report = call("dwi", run, [&](Call& call) -> Operation& {
    DwiChoices choices;
    call.parse(choices.rows(), Hidden::values_of(options));
    Findings of_tables;
    std::vector<AcquiredSeries> opened = open_series(call, series, of_tables);
    if (choices.field_only >= std::ssize(opened))
      refuse("--field-only must be at most {}, to leave a series to correct", opened.size() - 1);
    if (std::ranges::none_of(opened, &AcquiredSeries::has_b_values))
      refuse("no series has b-values; give them and their vectors");
    choices.map.check_for_dwi(!choices.field.empty());
    const bool is_field_given = !choices.field.empty() || !choices.map.image.empty();
    if (is_field_given && !Hidden::values_of(for_topup).texts.empty())
      refuse("topup's options have no field to fit, since --{} gives one; leave one out",
             choices.field.empty() ? "fieldmap" : "field-in");
    DwiInputs inputs{.session = {std::move(opened), static_cast<size_t>(choices.field_only), is_field_given, of_tables},
                     .mask = one_volume(call, choices.mask).get(),
                     .tables = table_names,
                     .steps = choices.further.steps(one_volume(call, choices.further.anatomy).get())};
    if (const auto map = one_volume(call, choices.map.image)) inputs.field_map = field_map_of(call, map, choices.map);
    if (!inputs.session.has_field() && !Hidden::values_of(for_topup).texts.empty())
      call.findings.warn("topup's options do nothing, since no series has a reversed phase encoding");
    const SeriesSource& first = inputs.session.first();
    if (const std::shared_ptr<const SeriesSource> hz = one_volume(call, choices.field)) {
      inputs.field = {.image = hz, .grid = first.grid(), .is_measured = true};
      if (!hz->has_grid_of(first)) inputs.field->to_field = first.pose_to(*hz);
    }

    cli::EddyOptions given;
    cli::Arguments own = eddy_arguments(call, given, for_eddy);
    std::vector<const void*> settled = given.settled_by_dwi();
    settled.insert(settled.end(), {&given.request.mask, &given.request.field});
    own.refuse(settled, "the whole correction settles --{} itself; leave it out, or run eddy");
    if (inputs.session.has_field()) given.request.field = "field";
    if (!inputs.session.slice_groups().empty()) given.request.slspec = "slice times";
    const EddyRequest request = given.completed_for(inputs.session, choices.replaces_outliers, own);
    const auto take = [&, request](const DwiResults& found, const CorrectedSummary& /*summary*/, FinalSeries& final) {
      take_tables(found.estimation, found.estimate, result);
      take_final_series(found, final, result);
      take_images(request, first, found.estimation, found.estimate, result);
    };
    return call.keep<DwiPipeline>(std::move(inputs), topup_settings(call, for_topup), request.settings, take,
                                  call.findings);
  });
  return Hidden::made<EddyResult>(std::move(result));
}

}  // namespace twinvox::v1
