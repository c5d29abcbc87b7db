#include "apps/dwi/dwi_bids.h"

#include <fmt/format.h>

#include "apps/tools/batch_options.h"
#include "batch/summary.h"
#include "core/error.h"
#include "core/text.h"
#include "io/bids/bids_data_set.h"

namespace twinvox {
namespace {

NamedJob job_for(const BidsScan& scan, const Path& derivatives, const Arguments& arguments) {
  const std::string start = (derivatives / scan.folder / scan.name).string();
  NamedJob job{scan.name,
               {"dwi", "--out=" + start + "_desc-preproc_dwi", "--mask-out=" + start + "_desc-brain_mask",
                "--field-out=" + start + "_desc-preproc_fieldmap", "--html=" + start + "_desc-preproc_dwi.html"},
               scan.problem,
               scan.warnings};
  for (const char* name : {"pe", "readout", "eddy-options", "topup-options"}) {
    if (arguments.has(name)) job.args.push_back(fmt::format("--{}={}", name, arguments.text(name)));
  }
  if (arguments.has("keep-outliers")) job.args.emplace_back("--keep-outliers");
  // A reversed b=0 series needs no option, and without one its job stays as an earlier release has finished it.
  const auto is_series = [](const Path& file) { return file.parent_path().filename() == "dwi"; };
  if (std::ranges::any_of(scan.for_field, is_series))
    job.args.push_back(fmt::format("--field-only={}", scan.for_field.size()));
  for (const std::vector<Path>& files : {scan.series, scan.for_field}) {
    for (const Path& file : files) job.args.push_back(file.is_absolute() ? file : "." / file);
  }
  return job;
}

}  // namespace

OptionGroup bids_group() {
  OptionGroup group = batch_group();
  std::erase_if(group.options, [](const Option& option) { return option.name == "make-folders"; });
  group.title = "A whole BIDS data set";
  group.options.insert(
      group.options.begin(),
      {{"bids", "", "Correct every session of the data set IN into the derivatives folder OUT"},
       {"subjects", "LIST", "Only these, such as 01,02"},
       {"participant-label", "LABEL", "The same as BIDS Apps take it, after IN OUT participant; more may follow"}});
  return group;
}

ExitCode run_dwi_bids(const Arguments& arguments) {
  const std::vector<std::string>& operands = arguments.operands();
  const size_t fixed = operands.size() > 2 && operands[2] == "participant" ? 3 : 2;
  if (operands.size() < 2 || operands[1].empty() ||
      (operands.size() > fixed && (fixed == 2 || !arguments.has("participant-label")))) {
    throw InputError("--bids takes two folders, as in 'twinvox dwi --bids study study/derivatives/twinvox'");
  }
  for (const char* name :
       {"out", "mask", "mask-out", "field-in", "field-only", "field-out", "report", "unsupervised"}) {
    if (arguments.has(name)) throw InputError("--{} is for one session; leave it out with --bids", name);
  }
  const Path raw = operands[0], derivatives = operands[1];
  const std::string subjects = fmt::format("{},{},{}", arguments.text("subjects"), arguments.text("participant-label"),
                                           fmt::join(std::span(operands).subspan(fixed), ","));
  const std::vector<std::string_view> labels = words(subjects, ", ");
  std::vector<NamedJob> jobs;
  for (const BidsScan& scan : find_diffusion_scans(raw, {labels.begin(), labels.end()})) {
    jobs.push_back(job_for(scan, derivatives, arguments));
    for (const std::string& warning : scan.warnings)
      fmt::print(stderr, "twinvox: warning: {}\n", batch::printable(scan.name + ": " + warning));
  }
  BatchOptions options = batch_options_from(arguments, derivatives / "batch");
  options.make_folders = true;
  check_derivatives_folder(derivatives);
  if (!options.dry_run) describe_derivatives(derivatives);
  return run_batch(jobs, options);
}

}  // namespace twinvox
