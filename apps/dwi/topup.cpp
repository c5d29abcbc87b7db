#include <unistd.h>

#include "apps/cli/command.h"
#include "dwi/topup/topup.h"
#include "io/fsl/scan_tables.h"
#include "io/fsl/topup_outputs.h"
#include "options/topup_options.h"

namespace twinvox::cli {
namespace {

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
