#include "apps/dwi/eddy_options.h"

#include "core/error.h"

namespace twinvox {
namespace {

enum class Use { required, optional, refused };

struct EddyOption {
  const char* name;
  const char* value;
  const char* usual;
  /// Names no option: readers of .eddy_values_of_all_input_parameters take any line that does for its value.
  const char* help;
  Use use = Use::optional;
};

struct Section {
  const char* title;
  std::vector<EddyOption> options;
};

const std::vector<Section>& sections() {
  static const std::vector<Section> all{
      {"Files",
       {{"imain", "IMAGE", "", "The series", Use::required},
        {"mask", "IMAGE", "", "The brain, on the grid of the series", Use::required},
        {"acqp", "FILE", "", "Rows of a phase-encoding direction and a readout time in seconds", Use::required},
        {"index", "FILE", "", "The row of that table for each volume, from 1", Use::required},
        {"bvecs", "FILE", "", "Gradient directions", Use::required},
        {"bvals", "FILE", "", "b-values", Use::required},
        {"out", "BASE", "", "What the names of the outputs start with", Use::required},
        {"topup", "BASE", "", "A susceptibility field, as topup wrote it"},
        {"field", "IMAGE", "", "A susceptibility field in Hz"},
        {"field_mat", "FILE", "", "A FLIRT matrix from that image to the first b=0 volume"},
        {"init", "FILE", "", "Parameters to start from, in place of the coarse search"}}},
      {"Model",
       {{"flm", "MODEL", "quadratic", "Eddy field: movement, linear, quadratic or cubic"},
        {"slm", "MODEL", "none", "Tie the field to the gradient: linear, quadratic, or none to let the data decide"},
        {"b0_flm", "MODEL", "movement", "Eddy field of b=0 volumes"},
        {"b0_slm", "MODEL", "none", "Tie that field to the gradient of the volume before"},
        {"offset_model", "MODEL", "linear", "How the constant field follows the gradient: linear or quadratic"},
        {"dont_sep_offs_move", "", "", "Count the constant field as movement"},
        {"dont_peas", "", "", "Do not apply the final alignment of the shells"},
        {"b0_peas", "", "", "Align the shells by the interspersed b=0 volumes alone"},
        {"ref_scan_no", "N", "0", "The volume whose position the output takes, from 0"},
        {"b0_only", "", "", "Register only the b=0 volumes"},
        {"dwi_only", "", "", "Register only the weighted volumes"}}},
      {"Estimation",
       {{"niter", "N", "5", "Iterations at full resolution"},
        {"fwhm", "MM,...", "0", "Smoothing, for all iterations or for each"},
        {"interp", "KIND", "spline", "spline or trilinear; the output always uses splines"},
        {"extrap", "KIND", "periodic", "Beyond the ends of the phase-encoding axis: periodic or mirror"},
        {"fep", "", "", "Fill planes of zeros at the ends of x and y"},
        {"nvoxhp", "N", "1000", "Voxels to which the predictor is fitted"},
        {"initrand", "SEED", "0", "Seed for choosing them"},
        {"ff", "FACTOR", "10", "On the predictor's noise variance, while movement is estimated"},
        {"covfunc", "KIND", "spheri", "Covariance over directions: spheri or expo"},
        {"hpcf", "KIND", "CV", "Cost of the predictor's fit: CV, MML or GPP"},
        {"b_range", "B", "100", "Width of a shell"}}},
      {"Outliers",
       {{"repol", "", "", "Replace slices that lost signal"},
        {"ol_nstd", "N", "4", "Threshold, in standard deviations"},
        {"ol_nvox", "N", "250", "Fewest voxels of the mask for a slice to be tested"},
        {"ol_type", "KIND", "sw", "Test slices (sw), multiband groups (gw) or both"},
        {"ol_pos", "", "", "Also flag bright slices"},
        {"ol_sqr", "", "", "Also flag on squared residuals"},
        {"ol_ec", "TYPE", "1", "The type of error, 1 or 2, that is held constant across slices"},
        {"ol_ss", "KIND", "sw", "Statistics for each shell (sw), or pooled"},
        {"rep_noise", "", "", "Add noise to replaced slices"},
        {"slspec", "FILE", "", "The slices of each excitation, from 0"},
        {"json", "FILE", "", "A BIDS sidecar with SliceTiming"},
        {"mb", "N", "1", "Multiband factor"},
        {"mb_offs", "N", "0", "-1 or 1 if the bottom or the top slice was cut off"},
        {"slorder", "FILE", "", "The order of the multiband groups"}}},
      {"Movement within a volume",
       {{"mporder", "N", "0", "Cosines that describe it; 0 for none. It needs the order of the slices"},
        {"s2v_niter", "N", "5", "Its iterations, after those of whole volumes"},
        {"s2v_lambda", "WEIGHT,...", "1", "Of stillness against the images, for all those iterations or for each"},
        {"s2v_fwhm", "MM,...", "0", "Smoothing within slices, likewise"},
        {"s2v_interp", "KIND", "spline", "spline or trilinear; the output always uses splines"},
        {"init_s2v", "FILE", "", "Poses of all excitations to start from, in place of the coarse search"}}},
      {"A field that varies with the pose",
       {{"estimate_move_by_susceptibility", "", "", "Estimate how the susceptibility field follows pitch and roll"},
        {"mbs_niter", "N", "10", "Its iterations, after those of movement"},
        {"mbs_lambda", "WEIGHT", "10", "Of smoothness against the images"},
        {"mbs_ksp", "MM", "10", "Spacing of the splines' knots"},
        {"init_mbs", "IMAGE", "", "The two fields to start from, in Hz per degree"}}},
      {"Output",
       {{"resamp", "KIND", "jac", "jac: splines with Jacobian modulation; lsr: one volume from each opposite pair"},
        {"lsr_lambda", "WEIGHT", "0.01", "Of smoothness, in restoring a pair"},
        {"dont_mask_output", "", "", "Keep voxels that some volume missed"},
        {"epvalid", "", "", "Keep voxels that wrapped along the phase-encoding axis"},
        {"cnr_maps", "", "", "Write contrast-to-noise maps"},
        {"residuals", "", "", "Write each volume less its prediction"},
        {"fields", "", "", "Write the eddy fields"},
        {"dfields", "", "", "Write each volume's displacements"},
        {"with_outliers", "", "", "Also write the series without replacing outliers"}}},
      {"Accepted for FSL's callers",
       {{"nthr", "N", "", "CPU threads"},
        {"very_verbose", "", "", "Print the time of each stage"},
        {"data_is_shelled", "", "", "Not needed: any b-values will do"},
        {"rbvde", "", "", "Always so: gradients turn with the head during estimation"},
        {"sep_offs_move", "", "", "The default"},
        {"rms", "", "", "The default"},
        {"wss", "", "", "No effect"},
        {"session", "FILE", "", "No effect"}}},
      {"Refused",
       {{"hypar", "LIST", "", "Hyperparameters in FSL's own terms", Use::refused},
        {"range_cnr_maps", "", "", "A diagnostic of FSL's", Use::refused},
        {"history", "", "", "A diagnostic of FSL's", Use::refused},
        {"write_predictions", "", "", "A diagnostic of FSL's", Use::refused},
        {"write_scatter_brain_predictions", "", "", "A diagnostic of FSL's", Use::refused},
        {"pmiv", "", "", "A diagnostic of FSL's", Use::refused},
        {"pmip", "", "", "A diagnostic of FSL's", Use::refused},
        {"log_timings", "", "", "A diagnostic of FSL's", Use::refused},
        {"debug", "LEVEL", "", "A diagnostic of FSL's", Use::refused},
        {"dbgindx", "LIST", "", "A diagnostic of FSL's", Use::refused},
        {"test_rot", "LIST", "", "A diagnostic of FSL's", Use::refused}}}};
  return all;
}

template <typename Visit>
void each_option(Visit visit) {
  for (const Section& section : sections()) {
    for (const EddyOption& option : section.options) visit(option);
  }
}

}  // namespace

std::vector<OptionGroup> eddy_option_groups() {
  std::vector<OptionGroup> groups;
  for (const Section& section : sections()) {
    groups.push_back({section.title, {}});
    for (const EddyOption& option : section.options) {
      const std::string name = option.name;
      groups.back().options.push_back(
          {.name = name,
           .value = option.value,
           .help = option.help + (*option.usual == '\0' ? "" : fmt::format(" (default {})", option.usual)),
           .required = option.use == Use::required,
           .value_optional = name == "initrand" || (option.use == Use::refused && *option.value != '\0'),
           .affects_result = name != "nthr" && name != "very_verbose"});
    }
  }
  return groups;
}

void refuse_missing_features(const Arguments& arguments) {
  each_option([&](const EddyOption& option) {
    if (option.use != Use::refused || !arguments.has(option.name)) return;
    throw InputError("--{} is not implemented ({}); leave it out", option.name, option.help);
  });
  const auto refuse = [&](const char* name, const std::vector<std::string>& choices) {
    if (arguments.choice(name, choices) != choices.back()) return;
    throw InputError("--{}={} is not implemented; use {}", name, choices.back(), choices.front());
  };
  refuse("covfunc", {"spheri", "expo", "old"});
  refuse("hpcf", {"CV", "MML", "GPP", "CC"});
}

std::string eddy_command_text(const Arguments& arguments) {
  std::string text = "twinvox eddy";
  each_option([&](const EddyOption& option) {
    const std::string value = arguments.text(option.name);
    if (arguments.has(option.name)) text += fmt::format(" --{}{}{}", option.name, value.empty() ? "" : "=", value);
  });
  return text + "\n";
}

std::string eddy_options_text(const Arguments& arguments) {
  std::string text;
  each_option([&](const EddyOption& option) {
    const std::string given = arguments.text(option.name);
    const std::string value = *option.value == '\0' ? (arguments.has(option.name) ? "True" : "False")
                              : given.empty()       ? option.usual
                                                    : given;
    text += fmt::format("# {}\n--{}={}\n", option.help, option.name, value);
  });
  return text;
}

}  // namespace twinvox
