#include <unistd.h>

#include "apps/cli/command.h"
#include "apps/dwi/topup_options.h"
#include "core/error.h"
#include "jobs/topup_jobs.h"

namespace twinvox {
namespace {

std::vector<OptionGroup> topup_groups() {
  return {{"Files",
           {{.name = "imain", .value = "IMAGE", .help = "b=0 volumes of different phase encodings", .required = true},
            {"datain", "FILE", "A phase-encoding direction and a readout time in seconds for each volume"},
            {"acqp", "FILE", "Another name for that table"},
            {"out", "BASE", "Writes BASE_fieldcoef and BASE_movpar.txt (default the name of the input)"},
            {"fout", "IMAGE", "Also write the field in Hz"},
            {"iout", "IMAGE", "Also write the corrected volumes"},
            {"dfout", "BASE", "Also write each volume's displacements in mm, as BASE_01 and so on"},
            {"jacout", "BASE", "Also write each volume's Jacobian"},
            {"rbmout", "BASE", "Also write each volume's movement as a FLIRT matrix"},
            {"logout", "FILE", "The list of options (default the name of the input, with .topup_log)"},
            {.name = "nthr", .value = "N", .help = "CPU threads", .affects_result = false}}},
          topup_model_group()};
}

std::string topup_log(const Arguments& arguments) {
  std::string text;
  for (const OptionGroup& group : topup_groups()) {
    for (const Option& option : group.options) {
      if (!arguments.has(option.name)) continue;
      text += fmt::format("# {}\n--{}={}\n", option.help, option.name, arguments.text(option.name));
    }
  }
  return text;
}

std::string output_base(const Arguments& arguments, const char* name) {
  std::string base = without_image_extension(arguments.text(name));
  if (arguments.has(name) && Path(base).filename().empty()) {
    throw InputError("--{0}={1} names no file; add the start of the name, as in --{0}=field", name,
                     arguments.text(name));
  }
  return base;
}

std::unique_ptr<Job> topup_job(const Arguments& arguments) {
  if (arguments.has("datain") == arguments.has("acqp")) {
    throw InputError("give the phase encodings once, as --datain=FILE or --acqp=FILE; --help shows an example");
  }
  const std::string input = without_image_extension(arguments.text("imain"));
  // Raw data often lie where nobody may write, and a log that nobody asked for must not end the run.
  const bool logs_beside_input = access((std::filesystem::absolute(input).parent_path()).c_str(), W_OK) == 0;
  TopupRequest request{.series = arguments.text("imain"),
                       .encodings = arguments.text("datain", arguments.text("acqp")),
                       .settings = topup_settings_from(arguments),
                       .base = arguments.has("out") ? output_base(arguments, "out") : input,
                       .field = output_base(arguments, "fout"),
                       .corrected = output_base(arguments, "iout"),
                       .displacements = output_base(arguments, "dfout"),
                       .jacobians = output_base(arguments, "jacout"),
                       .matrices = output_base(arguments, "rbmout"),
                       .output_type = output_type_from_environment(),
                       .log = arguments.text("logout", logs_beside_input ? input + ".topup_log" : ""),
                       .log_text = topup_log(arguments)};
  if (const Path file = configuration_file(arguments.text("config")); !file.empty()) request.other_inputs = {file};
  return make_job(std::move(request));
}

}  // namespace

Command topup_command() {
  return {.name = "topup",
          .summary = "Estimate the susceptibility field from reversed phase encodings, like FSL's topup.",
          .example = "twinvox topup --imain=b0_pair --datain=acqp.txt --config=b02b0.cnf --out=field --iout=unwarped",
          .groups = topup_groups(),
          .make_job = topup_job};
}

}  // namespace twinvox
