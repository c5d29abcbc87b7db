#include "apps/dwi/topup.h"

#include <unistd.h>

#include <cstdlib>

#include "core/text.h"
#include "dwi/topup/topup.h"
#include "io/fsl/scan_tables.h"
#include "io/fsl/topup_outputs.h"

namespace twinvox::cli {
namespace {

constexpr size_t most_levels = 100;

std::string configuration_text(const std::string& name) {
  static const std::map<std::string, std::string> built_in{
#include "topup_configurations.inc"
  };
  if (const Path file = configuration_file(name); !file.empty()) return read_text(file, mebibyte);
  for (const std::string& known : {name, name + ".cnf"}) {
    if (built_in.contains(known)) return built_in.at(known);
  }
  throw InputError(
      "--config: there is no file {}, here or in $FSLDIR/etc/flirtsch; check the path, or name b02b0.cnf, "
      "b02b0_1.cnf, b02b0_2.cnf or b02b0_4.cnf, which are built in",
      excerpt(name));
}

struct TopupArguments {
  std::string series;
  Path encodings;
  TopupOutputs outputs;
  TopupModelOptions model;
};

/// The name of an output, without its extension.
Binding output_name(std::string& member, FileRole role) {
  const auto name_from = [](const Value& value) {
    std::string base = without_image_extension(value.text);
    if (Path(base).filename().empty())
      throw InputError("--{0}={1} names no file; add the start of the name, as in --{0}=field", value.name, value.text);
    return base;
  };
  return parsed(member, name_from, role);
}

void topup_job(const TopupArguments& given, const Arguments& arguments, const std::vector<Option>& logged, Job& job) {
  if (arguments.count(&given.encodings) != 1) {
    throw InputError("give the phase encodings once, as --datain=FILE or --acqp=FILE; --help shows an example");
  }
  TopupOutputs outputs = given.outputs;
  const TopupSettings settings = given.model.settings(arguments);
  outputs.output_type = output_type_from_environment();
  const std::string input = without_image_extension(given.series);
  if (outputs.base.empty()) outputs.base = input;
  // Raw data often lie where nobody may write, and a log that nobody asked for must not end the run.
  if (!arguments.has(&given.outputs.log) && access(std::filesystem::absolute(input).parent_path().c_str(), W_OK) == 0)
    outputs.log = input + ".topup_log";
  for (const Option& option : logged) {
    if (arguments.is_given(option))
      outputs.log_text += fmt::format("# {}\n--{}={}\n", option.help, option.name, arguments.text(option));
  }

  const auto& series = job.keep<FslImage>(given.series);
  check_topup_volumes(series);  // It would explain a table of another length.
  job.add_inputs(series.files());
  job.add_inputs({given.encodings, configuration_file(arguments.config())});
  const auto write = [outputs, &series, &job](const FieldEstimate& estimate, const FieldResult& result) {
    outputs.write(series.header(), estimate, result, job);
  };
  job.set_operation<Topup>(series, read_phase_encodings(given.encodings), given.encodings, settings, write);
  outputs.declare(series, job);
  job.write_all_in_last_unit();
}

}  // namespace

Path configuration_file(const std::string& name) {
  std::vector<Path> folders{""};
  if (const char* fsl = std::getenv("FSLDIR"); fsl != nullptr && !Path(name).has_parent_path()) {
    folders.push_back(Path(fsl) / "etc" / "flirtsch");
  }
  for (const Path& folder : folders) {
    for (const Path& file : {folder / name, folder / (name + ".cnf")}) {
      if (std::filesystem::exists(file) && !std::filesystem::is_directory(file)) return file;
    }
  }
  return {};
}

template <typename Member>
Binding TopupModelOptions::for_levels(Member FieldLevel::* member, Bounds bounds) {
  const auto set = [this, member, bounds](const Value& value) {
    if (std::is_integral_v<Member>) value.integers(most_levels, bounds);
    const std::vector<double> values = value.numbers(most_levels, bounds);
    std::vector<FieldLevel>& levels = settings_.levels;
    const std::pair given{values.size(), value.name}, earlier{levels.size(), longest_};
    if (const auto& [shorter, longer] = std::minmax(given, earlier);
        shorter.first > 1 && shorter.first < longer.first) {
      throw InputError("--{} has {} values and --{} has {}; give one value for all levels, or one for each",
                       shorter.second, shorter.first, longer.second, longer.first);
    }
    if (values.size() > levels.size()) longest_ = value.name;
    levels.resize(std::max(levels.size(), values.size()), levels.front());
    for (size_t k = 0; k < levels.size(); ++k) levels[k].*member = static_cast<Member>(values[k % values.size()]);
  };
  return {.member = &(usual_.*member), .set = set, .show = [this, member] { return shown(usual_.*member); }};
}

OptionGroup TopupModelOptions::group() {
  const std::vector<Choice<bool>> on_or_off{{"1", true}, {"0", false}};
  return {"Model (a list has one value for each level, or one for all)",
          {{"--config FILE",
            "Options, one to a line. b02b0.cnf, the usual choice, and b02b0_1, _2 and _4 are built in",
            {.read_config = configuration_text}},
           {"--warpres LIST", "Spacing of the field's knots in mm (default {})",
            for_levels(&FieldLevel::knot_mm, {1e-3, 1e4})},
           {"--subsamp LIST", "Compare only every so many voxels; any image size will do (default {})",
            for_levels(&FieldLevel::subsampling, {1, 64})},
           {"--fwhm LIST", "Smoothing of the images in mm (default {})", for_levels(&FieldLevel::fwhm_mm, {0, 100})},
           {"--miter LIST", "The most iterations; a level ends sooner once it gains little (default {})",
            for_levels(&FieldLevel::iterations, {0, 10000})},
           {"--lambda LIST", "Weight of the field's roughness, beside what the images suggest (default {})",
            for_levels(&FieldLevel::lambda, {0, 1e6})},
           {"--estmov LIST", "1 also estimates movement, 0 keeps it (default {})",
            for_levels(&FieldLevel::estimates_movement, {0, 1})},
           {"--minmet LIST", "0 solves for each step closely, 1 takes cheaper steps (default {})",
            for_levels(&FieldLevel::solves_roughly, {0, 1})},
           {"--ssqlambda 0|1", "Multiply that weight by the current mismatch (default {})",
            choice(settings_.lambda_follows_mismatch, on_or_off)},
           {"--regmod MODEL", "Roughness: bending_energy (default) or membrane_energy",
            choice(settings_.penalises_slope, {{"bending_energy", false}, {"membrane_energy", true}})},
           {"--splineorder N",
            "Only 3, the default: quadratic splines are not implemented",
            {.set = [](const Value& value) { value.choice({"3"}, "2"); }}},
           {"--numprec TYPE",
            "double (default) or float; either way images are float and sums are double",
            {.set = [](const Value& value) { value.choice({"double", "float"}); }}},
           {"--interp METHOD", "During estimation: spline (default) or linear",
            choice(settings_.interpolates_linearly, {{"spline", false}, {"linear", true}, {"trilinear", true}})},
           {"--scale 0|1", "Scale the volumes to one mean intensity while estimating (default {})",
            choice(settings_.equalises_means, {{"0", false}, {"1", true}})},
           {"--regrid 0|1", "Also compare between the voxels, so that noise biases less (default {})",
            choice(settings_.regrids, on_or_off)}}};
}

TopupSettings TopupModelOptions::settings(const Arguments& arguments) const {
  // Pipelines send their own copies of the usual schedules, under the same names. A copy that has been edited for a
  // small head starts with closer knots.
  constexpr double least_human_knot_mm = 10;
  const bool is_usual_copy = Path(arguments.config()).filename().string().starts_with("b02b0") &&
                             settings_.levels.front().knot_mm >= least_human_knot_mm;
  TopupSettings settings = settings_;
  settings.is_for_humans = !arguments.was_typed(&usual_.knot_mm) && !arguments.was_typed(&usual_.fwhm_mm) &&
                           (arguments.has(&usual_.knot_mm) ? is_usual_copy : !arguments.has(&usual_.fwhm_mm));
  return settings;
}

Command topup_command(CommonOptions& common) {
  constexpr FileRole image = FileRole::output_image, base = FileRole::output_base;
  const auto given = std::make_shared<TopupArguments>();
  TopupOutputs& outputs = given->outputs;
  const std::vector<OptionGroup> groups{
      {"Files",
       {{"--imain IMAGE", "b=0 volumes of different phase encodings", input(given->series), required},
        {"--datain FILE", "A phase-encoding direction and a readout time in seconds for each volume",
         input(given->encodings)},
        {"--acqp FILE", "Another name for that table", input(given->encodings)},
        {"--out BASE", "Writes BASE_fieldcoef and BASE_movpar.txt (default the name of the input)",
         output_name(outputs.base, base)},
        {"--fout IMAGE", "Also write the field in Hz", output_name(outputs.field, image)},
        {"--iout IMAGE", "Also write the corrected volumes", output_name(outputs.corrected, image)},
        {"--dfout BASE", "Also write each volume's displacements in mm, as BASE_01 and so on",
         output_name(outputs.displacements, base)},
        {"--jacout BASE", "Also write each volume's Jacobian", output_name(outputs.jacobians, base)},
        {"--rbmout BASE", "Also write each volume's movement as a FLIRT matrix", output_name(outputs.matrices, base)},
        {"--logout FILE", "The list of options (default the name of the input, with .topup_log)", output(outputs.log)},
        nthr_option(common)}},
      given->model.group()};
  return {.name = "topup",
          .summary = "Estimate the susceptibility field from reversed phase encodings, like FSL's topup.",
          .example = "twinvox topup --imain=b0_pair --datain=acqp.txt --config=b02b0.cnf --out=field --iout=unwarped",
          .groups = groups,
          .make_job = [given, groups](const Arguments& arguments, Job& job) {
            topup_job(*given, arguments, options_in(groups), job);
          }};
}

}  // namespace twinvox::cli
