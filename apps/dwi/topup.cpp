#include <unistd.h>

#include "apps/dwi/topup_options.h"
#include "jobs/topup_jobs.h"

namespace twinvox::cli {
namespace {

struct TopupArguments {
  TopupRequest request;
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

std::unique_ptr<Job> topup_job(const TopupArguments& given, const Arguments& arguments,
                               const std::vector<Option>& logged) {
  if (arguments.count(&given.request.encodings) != 1) {
    throw InputError("give the phase encodings once, as --datain=FILE or --acqp=FILE; --help shows an example");
  }
  TopupRequest request = given.request;
  request.settings = given.model.settings(arguments);
  request.output_type = output_type_from_environment();
  const std::string input = without_image_extension(request.series);
  if (request.base.empty()) request.base = input;
  // Raw data often lie where nobody may write, and a log that nobody asked for must not end the run.
  if (!arguments.has(&given.request.log) && access(std::filesystem::absolute(input).parent_path().c_str(), W_OK) == 0)
    request.log = input + ".topup_log";
  for (const Option& option : logged) {
    if (arguments.is_given(option))
      request.log_text += fmt::format("# {}\n--{}={}\n", option.help, option.name, arguments.text(option));
  }
  if (const Path file = configuration_file(arguments.config()); !file.empty()) request.other_inputs = {file};
  return make_job(std::move(request));
}

}  // namespace

Command topup_command(CommonOptions& common) {
  constexpr FileRole image = FileRole::output_image, base = FileRole::output_base;
  const auto given = std::make_shared<TopupArguments>();
  TopupRequest& request = given->request;
  const std::vector<OptionGroup> groups{
      {"Files",
       {{"--imain IMAGE", "b=0 volumes of different phase encodings", input(request.series), required},
        {"--datain FILE", "A phase-encoding direction and a readout time in seconds for each volume",
         input(request.encodings)},
        {"--acqp FILE", "Another name for that table", input(request.encodings)},
        {"--out BASE", "Writes BASE_fieldcoef and BASE_movpar.txt (default the name of the input)",
         output_name(request.base, base)},
        {"--fout IMAGE", "Also write the field in Hz", output_name(request.field, image)},
        {"--iout IMAGE", "Also write the corrected volumes", output_name(request.corrected, image)},
        {"--dfout BASE", "Also write each volume's displacements in mm, as BASE_01 and so on",
         output_name(request.displacements, base)},
        {"--jacout BASE", "Also write each volume's Jacobian", output_name(request.jacobians, base)},
        {"--rbmout BASE", "Also write each volume's movement as a FLIRT matrix", output_name(request.matrices, base)},
        {"--logout FILE", "The list of options (default the name of the input, with .topup_log)", output(request.log)},
        nthr_option(common)}},
      given->model.group()};
  return {.name = "topup",
          .summary = "Estimate the susceptibility field from reversed phase encodings, like FSL's topup.",
          .example = "twinvox topup --imain=b0_pair --datain=acqp.txt --config=b02b0.cnf --out=field --iout=unwarped",
          .groups = groups,
          .make_job = [given, groups](const Arguments& arguments) {
            return topup_job(*given, arguments, options_in(groups));
          }};
}

}  // namespace twinvox::cli
