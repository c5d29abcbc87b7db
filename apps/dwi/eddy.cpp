#include <algorithm>

#include "apps/cli/command.h"
#include "apps/cli/run_options.h"
#include "apps/dwi/eddy_options.h"
#include "core/error.h"
#include "core/text.h"
#include "dwi/topup/restoration.h"
#include "jobs/dwi_jobs.h"

namespace twinvox {
namespace {

/// The first is the default.
template <typename Value>
Value chosen(const Arguments& arguments, const char* name, const std::vector<std::pair<std::string, Value>>& choices) {
  std::vector<std::string> names(choices.size());
  std::ranges::transform(choices, names.begin(), &std::pair<std::string, Value>::first);
  return choices[std::ranges::find(names, arguments.choice(name, names)) - names.begin()].second;
}

void check_combinations(const Arguments& arguments) {
  for (const auto& [first, second] : {std::pair{"topup", "field"},
                                      {"slspec", "json"},
                                      {"slspec", "slorder"},
                                      {"json", "slorder"},
                                      {"b0_only", "dwi_only"},
                                      {"sep_offs_move", "dont_sep_offs_move"},
                                      {"b0_peas", "dont_peas"}}) {
    if (arguments.has(first) && arguments.has(second)) throw InputError("give --{} or --{}, not both", first, second);
  }
  for (const auto& [option, needed] : {std::pair{"field_mat", "field"},
                                       {"rep_noise", "repol"},
                                       {"with_outliers", "repol"},
                                       {"init_mbs", "estimate_move_by_susceptibility"}}) {
    if (arguments.has(option) && !arguments.has(needed)) throw InputError("--{} needs --{}", option, needed);
  }
  for (const char* name :
       {"topup", "field", "field_mat", "init", "init_s2v", "init_mbs", "slspec", "json", "slorder"}) {
    if (arguments.has(name) && arguments.text(name).empty())
      throw InputError("--{} is empty; name a file, or leave it out", name);
  }
  if (Path(without_image_extension(arguments.text("out"))).filename().empty()) {
    throw InputError("--out={0} names no file; add the start of the outputs' names, as in --out=corrected",
                     arguments.text("out"));
  }
}

constexpr int most_iterations = 1000;

/// The values of `name` for each of the iterations that the option `count` asks for.
std::vector<double> schedule_from(const Arguments& arguments, const char* name, Bounds bounds, double usual,
                                  const char* count) {
  const int64_t iterations = arguments.integer(count, {0, most_iterations}).value_or(5);
  std::vector<double> values = arguments.numbers(name, most_iterations, bounds);
  if (values.size() <= 1) return std::vector<double>(iterations, values.empty() ? usual : values.front());
  if (std::ssize(values) != iterations) {
    throw InputError("--{} has {} values for {} iterations; give one, or set --{}={}", name, values.size(), iterations,
                     count, values.size());
  }
  return values;
}

WithinVolumeSettings within_from(const Arguments& arguments) {
  constexpr int highest_order = 100;  // The time of an update grows as its cube.
  const int64_t order = arguments.integer("mporder", {0, highest_order}).value_or(0);
  if (order == 0) {
    if (arguments.has("init_s2v")) throw InputError("--init_s2v needs --mporder above 0");
    return {};
  }
  if (!arguments.has("slspec") && !arguments.has("json") && !arguments.has("slorder")) {
    throw InputError("--mporder needs the order in which the slices were acquired; give --slspec, --json or --slorder");
  }
  return {.order = order,
          .fwhm_mm = schedule_from(arguments, "s2v_fwhm", {0, 100}, 0, "s2v_niter"),
          .lambda = schedule_from(arguments, "s2v_lambda", {0, 1e6}, 1, "s2v_niter"),
          .estimate_trilinearly = arguments.choice("s2v_interp", {"spline", "trilinear"}) == "trilinear"};
}

/// Callers write it with its unit too.
double knot_spacing_from(const Arguments& arguments) {
  std::string text = lower_case(trimmed(arguments.text("mbs_ksp", "10")));
  if (text.ends_with("mm")) text.resize(text.size() - 2);
  const std::optional<double> mm = parse_number(text);
  if (mm && *mm >= 0.1 && *mm <= 1000) return *mm;
  throw InputError("--mbs_ksp: '{}' is no spacing from 0.1 to 1000 mm; write it like 10",
                   excerpt(arguments.text("mbs_ksp")));
}

FieldChangeSettings field_changes_from(const Arguments& arguments) {
  if (!arguments.has("estimate_move_by_susceptibility")) return {};
  if (!arguments.has("topup") && !arguments.has("field")) {
    throw InputError("--estimate_move_by_susceptibility needs the field that it varies; give --topup or --field");
  }
  return {.is_modelled = true,
          .iterations = arguments.integer("mbs_niter", {0, most_iterations}).value_or(10),
          .lambda = arguments.number("mbs_lambda", {0, 1e6}).value_or(10),
          .knot_mm = knot_spacing_from(arguments)};
}

std::optional<double> restoration_from(const Arguments& arguments) {
  if (arguments.choice("resamp", {"jac", "lsr"}) == "jac") return std::nullopt;
  return arguments.number("lsr_lambda", {0, 1e6}).value_or(usual_restoration_lambda);
}

PredictorSettings predictor_from(const Arguments& arguments) {
  using enum PredictorCost;
  return {
      .covariance = chosen<Covariance>(arguments, "covfunc",
                                       {{"spheri", Covariance::spherical}, {"expo", Covariance::exponential}}),
      .cost = chosen<PredictorCost>(
          arguments, "hpcf", {{"CV", cross_validation}, {"MML", marginal_likelihood}, {"GPP", predictive_probability}}),
      .noise_factor = arguments.number("ff", {0.01, 1000}).value_or(10),
      .voxels = arguments.integer("nvoxhp", {10, 100000}).value_or(1000),
      .seed = static_cast<std::uint64_t>(arguments.text("initrand").empty() ? 0 : *arguments.integer("initrand"))};
}

OutlierSettings outliers_from(const Arguments& arguments) {
  using enum OutlierUnit;
  return {.threshold = arguments.number("ol_nstd", {1}).value_or(4),
          .fewest_voxels = arguments.integer("ol_nvox", {1}).value_or(250),
          .unit = chosen<OutlierUnit>(arguments, "ol_type", {{"sw", slice}, {"gw", group}, {"both", both}}),
          .positive = arguments.has("ol_pos"),
          .squared = arguments.has("ol_sqr"),
          .scale_by_size = arguments.choice("ol_ec", {"1", "2"}) == "1",
          .pool_shells = arguments.choice("ol_ss", {"sw", "pooled"}) == "pooled",
          .replace = arguments.has("repol"),
          .add_noise = arguments.has("rep_noise")};
}

EddySettings settings_from(const Arguments& arguments) {
  using Field = std::pair<std::string, FieldModel>;
  const Field movement{"movement", FieldModel::movement}, linear{"linear", FieldModel::linear};
  const Field quadratic{"quadratic", FieldModel::quadratic}, cubic{"cubic", FieldModel::cubic};
  const std::vector<std::pair<std::string, GradientModel>> second_levels{
      {"none", GradientModel::none}, {"linear", GradientModel::linear}, {"quadratic", GradientModel::quadratic}};
  const std::vector<double> fwhm_mm = schedule_from(arguments, "fwhm", {0, 100}, 0, "niter");
  return {.field = chosen<FieldModel>(arguments, "flm", {quadratic, movement, linear, cubic}),
          .unweighted_field = chosen<FieldModel>(arguments, "b0_flm", {movement, linear, quadratic, cubic}),
          .second_level = chosen(arguments, "slm", second_levels),
          .unweighted_second_level = chosen(arguments, "b0_slm", second_levels),
          .offset_model = chosen<GradientModel>(arguments, "offset_model", {second_levels[1], second_levels[2]}),
          .fwhm_mm = fwhm_mm,
          .search_coarsely = !fwhm_mm.empty() && !arguments.has("init") && !arguments.has("init_s2v"),
          .estimate_trilinearly = arguments.choice("interp", {"spline", "trilinear"}) == "trilinear",
          .periodic = arguments.choice("extrap", {"periodic", "mirror"}) == "periodic",
          .separate_offset = !arguments.has("dont_sep_offs_move"),
          .align_shells = !arguments.has("dont_peas"),
          .align_by_time_only = arguments.has("b0_peas"),
          .mask_output = !arguments.has("dont_mask_output"),
          .wrapped_is_missed = !arguments.has("epvalid"),
          .registered = arguments.has("b0_only")    ? Registered::unweighted
                        : arguments.has("dwi_only") ? Registered::weighted
                                                    : Registered::all,
          .reference = arguments.integer("ref_scan_no", {0}).value_or(0),
          .shell_width = arguments.number("b_range", {0}).value_or(100),
          .predictor = predictor_from(arguments),
          .outliers = outliers_from(arguments),
          .within = within_from(arguments),
          .field_changes = field_changes_from(arguments),
          .restoration_lambda = restoration_from(arguments)};
}

}  // namespace

EddyRequest eddy_request_from(const Arguments& arguments) {
  refuse_missing_features(arguments);
  check_combinations(arguments);
  EddyRequest request{.series = arguments.text("imain"),
                      .mask = arguments.text("mask"),
                      .tables = ScanFiles{arguments.text("bvals"), arguments.text("bvecs"), arguments.text("acqp"),
                                          arguments.text("index")},
                      .topup = arguments.text("topup"),
                      .field = arguments.text("field"),
                      .field_matrix = arguments.text("field_mat"),
                      .initial_parameters = arguments.text("init"),
                      .slspec = arguments.text("slspec"),
                      .sidecar = arguments.text("json"),
                      .slice_order = arguments.text("slorder"),
                      .multiband = arguments.integer("mb", {1, 4096}).value_or(1),
                      .removed_slice = arguments.integer("mb_offs", {-1, 1}).value_or(0),
                      .fill_empty_planes = arguments.has("fep"),
                      .settings = settings_from(arguments),
                      .base = arguments.text("out"),
                      .output_type = output_type_from_environment(),
                      .contrast_maps = arguments.has("cnr_maps"),
                      .residuals = arguments.has("residuals"),
                      .displacement_fields = arguments.has("dfields"),
                      .eddy_fields = arguments.has("fields"),
                      .also_with_outliers = arguments.has("with_outliers"),
                      .command_text = eddy_command_text(arguments),
                      .options_text = eddy_options_text(arguments),
                      .page = page_from(arguments),
                      .initial_movement_over_time = arguments.text("init_s2v"),
                      .initial_field_changes = arguments.text("init_mbs")};
  const bool lists_groups = arguments.has("slspec") || arguments.has("json");
  if (lists_groups && (request.multiband > 1 || request.removed_slice != 0)) {
    throw InputError("--mb and --mb_offs say what --slspec and --json do; give only one of them");
  }
  for (const char* obsolete : {"wss", "session"}) {
    if (arguments.has(obsolete)) request.notes.push_back(fmt::format("--{} has no effect", obsolete));
  }
  return request;
}

Command eddy_command() {
  std::vector<OptionGroup> groups = eddy_option_groups();
  groups.push_back({"Page", {html_option("Also write a page with movement, outliers, before and after, and CNR")}});
  return {.name = "eddy",
          .summary = "Correct a diffusion series for motion and eddy currents, like FSL's eddy.",
          .example =
              "twinvox eddy --imain=dwi --mask=mask --acqp=acqp.txt --index=index.txt \\\n"
              "      --bvecs=dwi.bvec --bvals=dwi.bval --repol --out=corrected",
          .groups = groups,
          .make_job = [](const Arguments& arguments) { return make_job(eddy_request_from(arguments)); }};
}

}  // namespace twinvox
