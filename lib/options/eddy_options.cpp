#include "options/eddy_options.h"

#include "core/text.h"

namespace twinvox::cli {
namespace {

constexpr int most_iterations = 1000;
constexpr int highest_order = 100;  // The time of an update grows as its cube.

/// Callers write it with its unit too.
double knot_spacing_from(const Value& value) {
  std::string text = lower_case(trimmed(value.text));
  if (text.ends_with("mm")) text.resize(text.size() - 2);
  const std::optional<double> mm = parse_number(text);
  if (mm && *mm >= 0.1 && *mm <= 1000) return *mm;
  throw InputError("--mbs_ksp: '{}' is no spacing from 0.1 to 1000 mm; write it like 10", excerpt(value.text));
}

int64_t seed_from(const Value& value) { return value.text.empty() ? 0 : value.integer(); }

Option unimplemented_option(const char* form, const char* what = "A diagnostic of FSL's") {
  return {form, what, refused(fmt::format("is not implemented ({}); leave it out", what))};
}

/// One of the values for each of the iterations. Both are members that options set.
std::vector<double> schedule_of(const std::vector<double>& values, const int64_t& iterations,
                                const Arguments& arguments) {
  if (values.size() == 1) return std::vector(iterations, values.front());
  if (std::ssize(values) == iterations) return values;
  throw InputError("--{} has {} values for {} iterations; give one, or set --{}={}", arguments.option(&values).name,
                   values.size(), iterations, arguments.option(&iterations).name, values.size());
}

void check_combinations(const EddyOptions& given, const Arguments& arguments) {
  const EddyRequest& request = given.request;
  const EddySettings& settings = request.settings;
  arguments.refuse_both(&request.topup, &request.field);
  arguments.refuse_both(&request.slspec, &request.sidecar);
  arguments.refuse_both(&request.slspec, &request.slice_order);
  arguments.refuse_both(&request.sidecar, &request.slice_order);
  arguments.refuse_both(&given.unweighted_only, &given.weighted_only);
  arguments.refuse_both(&given.insists_on_separate_offset, &settings.separate_offset);
  arguments.refuse_both(&settings.align_by_time_only, &settings.align_shells);
  arguments.refuse_without(&request.field_matrix, &request.field);
  arguments.refuse_without(&settings.outliers.add_noise, &settings.outliers.replace);
  arguments.refuse_without(&request.also_with_outliers, &settings.outliers.replace);
  arguments.refuse_without(&request.initial_field_changes, &settings.field_changes.is_modelled);
  const bool lists_groups = !request.slspec.empty() || !request.sidecar.empty();
  if (settings.within.order == 0 && !request.initial_movement_over_time.empty())
    throw InputError("--init_s2v needs --mporder above 0");
  if (settings.within.order > 0 && !lists_groups && request.slice_order.empty())
    throw InputError("--mporder needs the order in which the slices were acquired; give --slspec, --json or --slorder");
  if (settings.field_changes.is_modelled && request.topup.empty() && request.field.empty())
    throw InputError("--estimate_move_by_susceptibility needs the field that it varies; give --topup or --field");
  if (lists_groups && (request.multiband > 1 || request.removed_slice != 0))
    throw InputError("--mb and --mb_offs say what --slspec and --json do; give only one of them");
}

/// The contents of .eddy_command_txt and .eddy_values_of_all_input_parameters.
void list_options(const std::vector<Option>& listed, const Arguments& arguments, EddyRequest& request) {
  request.command_text = "twinvox eddy";
  for (const Option& option : listed) {
    const bool is_given = arguments.is_given(option);
    const std::string given = arguments.text(option);
    if (is_given) request.command_text += fmt::format(" --{}{}{}", option.name, given.empty() ? "" : "=", given);
    const std::string value = option.value.empty() ? (is_given ? "True" : "False")
                              : given.empty()      ? option.default_text
                                                   : given;
    request.options_text +=
        fmt::format("# {}\n--{}={}\n", option.help.substr(0, option.help.find(" (default")), option.name, value);
  }
  request.command_text += "\n";
}

}  // namespace

// No help may name an option: readers of .eddy_values_of_all_input_parameters take any line that does for its value.
std::vector<OptionGroup> EddyOptions::groups(const std::vector<Option>& running) {
  EddySettings& settings = request.settings;
  PredictorSettings& predictor = settings.predictor;
  OutlierSettings& outliers = settings.outliers;
  FieldChangeSettings& changes = settings.field_changes;
  const Choice<FieldModel> movement{"movement", FieldModel::movement}, linear{"linear", FieldModel::linear};
  const Choice<FieldModel> quadratic{"quadratic", FieldModel::quadratic}, cubic{"cubic", FieldModel::cubic};
  const std::vector<Choice<GradientModel>> ties{
      {"none", GradientModel::none}, {"linear", GradientModel::linear}, {"quadratic", GradientModel::quadratic}};
  const std::vector<Choice<bool>> interpolations{{"spline", false}, {"trilinear", true}};
  const std::vector<Choice<PredictorCost>> costs{{"CV", PredictorCost::cross_validation},
                                                 {"MML", PredictorCost::marginal_likelihood},
                                                 {"GPP", PredictorCost::predictive_probability}};
  const auto moves_within = [&settings] { return settings.within.order > 0; };
  const auto field_varies = [&changes] { return changes.is_modelled; };
  return {
      {"Files",
       {{"--imain IMAGE", "The series", input(request.series), required},
        {"--mask IMAGE", "The brain, on the grid of the series", input(request.mask), required},
        {"--acqp FILE", "Rows of a phase-encoding direction and a readout time in seconds", input(request.tables.acqp),
         required},
        {"--index FILE", "The row of that table for each volume, from 1", input(request.tables.index), required},
        {"--bvecs FILE", "Gradient directions", input(request.tables.bvecs), required},
        {"--bvals FILE", "b-values", input(request.tables.bvals), required},
        {"--out BASE", "What the names of the outputs start with", text(request.base, FileRole::output_base), required},
        {"--topup BASE", "A susceptibility field, as topup wrote it", input(request.topup), not_empty},
        {"--field IMAGE", "A susceptibility field in Hz", input(request.field), not_empty},
        {"--field_mat FILE", "A FLIRT matrix from that image to the first b=0 volume", input(request.field_matrix),
         not_empty},
        {"--init FILE", "Parameters to start from, in place of the coarse search", input(request.initial_parameters),
         not_empty}}},
      {"Model",
       {{"--flm MODEL", "Eddy field: movement, linear, quadratic or cubic (default {})",
         choice(settings.field, {quadratic, movement, linear, cubic})},
        {"--slm MODEL", "Tie the field to the gradient: linear, quadratic, or none to let the data decide (default {})",
         choice(settings.second_level, ties)},
        {"--b0_flm MODEL", "Eddy field of b=0 volumes (default {})",
         choice(settings.unweighted_field, {movement, linear, quadratic, cubic})},
        {"--b0_slm MODEL", "Tie that field to the gradient of the volume before (default {})",
         choice(settings.unweighted_second_level, ties)},
        {"--offset_model MODEL", "How the constant field follows the gradient: linear or quadratic (default {})",
         choice(settings.offset_model, {ties[1], ties[2]})},
        {"--dont_sep_offs_move", "Count the constant field as movement", turns_off(settings.separate_offset)},
        {"--dont_peas", "Do not apply the final alignment of the shells", turns_off(settings.align_shells)},
        {"--b0_peas", "Align the shells by the interspersed b=0 volumes alone", turns_on(settings.align_by_time_only)},
        {"--ref_scan_no N", "The volume whose position the output takes, from 0 (default {})",
         integer(settings.reference, {0})},
        {"--b0_only", "Register only the b=0 volumes", turns_on(unweighted_only)},
        {"--dwi_only", "Register only the weighted volumes", turns_on(weighted_only)}}},
      {"Estimation",
       {{"--niter N", "Iterations at full resolution (default {})", integer(iterations, {0, most_iterations})},
        {"--fwhm MM,...", "Smoothing, for all iterations or for each (default {})",
         numbers(fwhm_mm, most_iterations, {0, 100})},
        {"--interp KIND", "spline or trilinear; the output always uses splines (default {})",
         choice(settings.estimate_trilinearly, interpolations)},
        {"--extrap KIND", "Beyond the ends of the phase-encoding axis: periodic or mirror (default {})",
         choice(settings.periodic, {{"periodic", true}, {"mirror", false}})},
        {"--fep", "Fill planes of zeros at the ends of x and y", turns_on(request.fill_empty_planes)},
        {"--nvoxhp N", "Voxels to which the predictor is fitted (default {})", integer(predictor.voxels, {10, 100000})},
        {"--initrand[=SEED]", "Seed for choosing them (default {})", parsed(predictor.seed, seed_from)},
        {"--ff FACTOR", "On the predictor's noise variance, while movement is estimated (default {})",
         number(predictor.noise_factor, {0.01, 1000})},
        {"--covfunc KIND", "Covariance over directions: spheri or expo (default {})",
         choice(predictor.covariance, {{"spheri", Covariance::spherical}, {"expo", Covariance::exponential}}, "old")},
        {"--hpcf KIND", "Cost of the predictor's fit: CV, MML or GPP (default {})",
         choice(predictor.cost, costs, "CC")},
        {"--b_range B", "Width of a shell (default {})", number(settings.shell_width, {0})}}},
      {"Outliers",
       {{"--repol", "Replace slices that lost signal", turns_on(outliers.replace)},
        {"--ol_nstd N", "Threshold, in standard deviations (default {})", number(outliers.threshold, {1})},
        {"--ol_nvox N", "Fewest voxels of the mask for a slice to be tested (default {})",
         integer(outliers.fewest_voxels, {1})},
        {"--ol_type KIND", "Test slices (sw), multiband groups (gw) or both (default {})",
         choice(outliers.unit, {{"sw", OutlierUnit::slice}, {"gw", OutlierUnit::group}, {"both", OutlierUnit::both}})},
        {"--ol_pos", "Also flag bright slices", turns_on(outliers.positive)},
        {"--ol_sqr", "Also flag on squared residuals", turns_on(outliers.squared)},
        {"--ol_ec TYPE", "The type of error, 1 or 2, that is held constant across slices (default {})",
         choice(outliers.scale_by_size, {{"1", true}, {"2", false}})},
        {"--ol_ss KIND", "Statistics for each shell (sw), or pooled (default {})",
         choice(outliers.pool_shells, {{"sw", false}, {"pooled", true}})},
        {"--rep_noise", "Add noise to replaced slices", turns_on(outliers.add_noise)},
        {"--slspec FILE", "The slices of each excitation, from 0", input(request.slspec), not_empty},
        {"--json FILE", "A BIDS sidecar with SliceTiming", input(request.sidecar), not_empty},
        {"--mb N", "Multiband factor (default {})", integer(request.multiband, {1, 4096})},
        {"--mb_offs N", "-1 or 1 if the bottom or the top slice was cut off (default {})",
         integer(request.removed_slice, {-1, 1})},
        {"--slorder FILE", "The order of the multiband groups", input(request.slice_order), not_empty}}},
      {"Movement within a volume",
       {{"--mporder N", "Cosines that describe it; 0 for none. It needs the order of the slices (default {})",
         integer(settings.within.order, {0, highest_order})},
        {"--s2v_niter N", "Its iterations, after those of whole volumes (default {})",
         only_if(moves_within, integer(within_iterations, {0, most_iterations}))},
        {"--s2v_lambda WEIGHT,...",
         "Of stillness against the images, for all those iterations or for each (default {})",
         only_if(moves_within, numbers(within_lambda, most_iterations, {0, 1e6}))},
        {"--s2v_fwhm MM,...", "Smoothing within slices, likewise (default {})",
         only_if(moves_within, numbers(within_fwhm_mm, most_iterations, {0, 100}))},
        {"--s2v_interp KIND", "spline or trilinear; the output always uses splines (default {})",
         only_if(moves_within, choice(settings.within.estimate_trilinearly, interpolations))},
        {"--init_s2v FILE", "Poses of all excitations to start from, in place of the coarse search",
         input(request.initial_movement_over_time), not_empty}}},
      {"A field that varies with the pose",
       {{"--estimate_move_by_susceptibility", "Estimate how the susceptibility field follows pitch and roll",
         turns_on(changes.is_modelled)},
        {"--mbs_niter N", "Its iterations, after those of movement (default {})",
         only_if(field_varies, integer(field_change_iterations, {0, most_iterations}))},
        {"--mbs_lambda WEIGHT", "Of smoothness against the images (default {})",
         only_if(field_varies, number(changes.lambda, {0, 1e6}))},
        {"--mbs_ksp MM", "Spacing of the splines' knots (default {})",
         only_if(field_varies, parsed(changes.knot_mm, knot_spacing_from))},
        {"--init_mbs IMAGE", "The two fields to start from, in Hz per degree", input(request.initial_field_changes),
         not_empty}}},
      {"Output",
       {{"--resamp KIND", "jac: splines with Jacobian modulation; lsr: one volume from each opposite pair (default {})",
         choice(restores, {{"jac", false}, {"lsr", true}})},
        {"--lsr_lambda WEIGHT", "Of smoothness, in restoring a pair (default {})",
         only_if([this] { return restores; }, number(restoration_lambda, {0, 1e6}))},
        {"--dont_mask_output", "Keep voxels that some volume missed", turns_off(settings.mask_output)},
        {"--epvalid", "Keep voxels that wrapped along the phase-encoding axis", turns_off(settings.wrapped_is_missed)},
        {"--cnr_maps", "Write contrast-to-noise maps", turns_on(request.contrast_maps)},
        {"--residuals", "Write each volume less its prediction", turns_on(request.residuals)},
        {"--fields", "Write the eddy fields", turns_on(request.eddy_fields)},
        {"--dfields", "Write each volume's displacements", turns_on(request.displacement_fields)},
        {"--with_outliers", "Also write the series without replacing outliers", turns_on(request.also_with_outliers)}}},
      OptionGroup{"Accepted for FSL's callers", running}.add(
          {{"--data_is_shelled", "Not needed: any b-values will do"},
           {"--rbvde", "Always so: gradients turn with the head during estimation"},
           {"--sep_offs_move", "The default", turns_on(insists_on_separate_offset)},
           {"--rms", "The default"},
           {"--wss", "No effect", turns_on(obsolete_wss)},
           {"--session FILE", "No effect", input(obsolete_session)}}),
      {"Refused",
       {unimplemented_option("--hypar[=LIST]", "Hyperparameters in FSL's own terms"),
        unimplemented_option("--range_cnr_maps"), unimplemented_option("--history"),
        unimplemented_option("--write_predictions"), unimplemented_option("--write_scatter_brain_predictions"),
        unimplemented_option("--pmiv"), unimplemented_option("--pmip"), unimplemented_option("--log_timings"),
        unimplemented_option("--debug[=LEVEL]"), unimplemented_option("--dbgindx[=LIST]"),
        unimplemented_option("--test_rot[=LIST]")}}};
}

EddyRequest EddyOptions::completed(const Arguments& arguments, const std::vector<Option>& listed) const {
  check_combinations(*this, arguments);
  EddyRequest eddy = request;
  EddySettings& settings = eddy.settings;
  settings.fwhm_mm = schedule_of(fwhm_mm, iterations, arguments);
  settings.search_coarsely =
      iterations > 0 && eddy.initial_parameters.empty() && eddy.initial_movement_over_time.empty();
  if (unweighted_only || weighted_only)
    settings.registered = unweighted_only ? Registered::unweighted : Registered::weighted;
  if (settings.within.order > 0) {
    settings.within.fwhm_mm = schedule_of(within_fwhm_mm, within_iterations, arguments);
    settings.within.lambda = schedule_of(within_lambda, within_iterations, arguments);
  } else {
    settings.within = {};
  }
  if (settings.field_changes.is_modelled) settings.field_changes.iterations = field_change_iterations;
  if (restores) settings.restoration_lambda = restoration_lambda;
  if (obsolete_wss) eddy.notes.emplace_back("--wss has no effect");
  if (obsolete_session) eddy.notes.emplace_back("--session has no effect");
  list_options(listed, arguments, eddy);
  return eddy;
}

std::vector<const void*> EddyOptions::settled_by_dwi() const {
  return {&request.multiband,
          &request.removed_slice,
          &request.fill_empty_planes,
          &request.settings.reference,
          &unweighted_only,
          &weighted_only,
          &restores};
}

EddyRequest EddyOptions::completed_for(const DwiSession& session, bool replaces_outliers, Arguments& own) {
  request.settings = inferred_eddy_settings(session);
  if (!replaces_outliers) request.settings.outliers.replace = false;
  own.apply();
  if (session.slice_groups().empty() && request.settings.within.order > 0)
    throw InputError("--mporder needs the order of the slices; add the same SliceTiming to each series' .json");

  // The outputs list the options with which eddy would do the same, and some of them even at their defaults.
  for (const Option& option : own.options()) {
    if (option.binding.show && option.binding.show() != option.default_text) own.assume(option);
  }
  own.assume(own.option(&request.mask));
  own.assume(own.option(&request.settings.reference));
  if (allows_movement_within_volumes(session)) own.assume(own.option(&request.settings.within.order));
  return completed(own, own.options());
}

Option keep_outliers_option(bool& replaces_outliers) {
  return {"--keep-outliers", "Report slices that lost signal, and do not replace them", turns_off(replaces_outliers)};
}

}  // namespace twinvox::cli
