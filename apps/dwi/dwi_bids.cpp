#include "apps/dwi/dwi.h"
#include "batch/summary.h"
#include "core/text.h"
#include "io/bids/bids_data_set.h"

namespace twinvox::cli {
namespace {

NamedJob job_for(const BidsScan& scan, const Path& derivatives, const DwiArguments& given, const Arguments& arguments) {
  const std::string start = (derivatives / scan.folder / scan.name).string();
  NamedJob job{scan.name,
               {"dwi", "--out=" + start + "_desc-preproc_dwi", "--mask-out=" + start + "_desc-brain_mask",
                "--field-out=" + start + "_desc-preproc_fieldmap", "--html=" + start + "_desc-preproc_dwi.html"},
               scan.problem,
               scan.warnings};
  for (const void* member : std::vector<const void*>{&given.files.directions, &given.files.readouts,
                                                     &given.eddy_options, &given.topup_options}) {
    const Value value = arguments.value(member);
    if (arguments.has(member)) job.args.push_back(fmt::format("--{}={}", value.name, value.text));
  }
  if (!given.replaces_outliers) job.args.emplace_back("--keep-outliers");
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

OptionGroup bids_group(DwiArguments& given) {
  OptionGroup group{
      "A whole BIDS data set",
      {{"--bids", "Correct every session of the data set IN into the derivatives folder OUT", turns_on(given.is_bids)},
       {"--subjects LIST", "Only these, such as 01,02", text(given.subjects)},
       {"--participant-label LABEL", "The same as BIDS Apps take it, after IN OUT participant; more may follow",
        text(given.participants)}}};
  for (const Option& option : given.batch.group().options) {
    if (option.binding.member != &given.batch.options.make_folders) group.options.push_back(option);
  }
  return group;
}

ExitCode run_dwi_bids(const DwiArguments& given, const Arguments& arguments, const CommonOptions& common) {
  const std::vector<std::string>& operands = arguments.operands();
  const size_t fixed = operands.size() > 2 && operands[2] == "participant" ? 3 : 2;
  if (operands.size() < 2 || operands[1].empty() ||
      (operands.size() > fixed && (fixed == 2 || !arguments.has(&given.participants)))) {
    throw InputError("--bids takes two folders, as in 'twinvox dwi --bids study study/derivatives/twinvox'");
  }
  arguments.refuse({&given.base, &given.mask, &given.mask_output, &given.field, &given.files.field_only,
                    &given.field_output, &common.run.report, &common.run.supervised},
                   "--{} is for one session; leave it out with --bids");
  const Path raw = operands[0], derivatives = operands[1];
  const std::string subjects =
      fmt::format("{},{},{}", given.subjects, given.participants, fmt::join(std::span(operands).subspan(fixed), ","));
  const std::vector<std::string_view> labels = words(subjects, ", ");
  std::vector<NamedJob> jobs;
  for (const BidsScan& scan : find_diffusion_scans(raw, {labels.begin(), labels.end()})) {
    jobs.push_back(job_for(scan, derivatives, given, arguments));
    for (const std::string& warning : scan.warnings)
      fmt::print(stderr, "twinvox: warning: {}\n", batch::printable(scan.name + ": " + warning));
  }
  BatchOptions options = given.batch.completed(arguments, common, derivatives / "batch");
  options.make_folders = true;
  check_derivatives_folder(derivatives);
  if (!options.dry_run) describe_derivatives(derivatives);
  return run_batch(jobs, options);
}

}  // namespace twinvox::cli
