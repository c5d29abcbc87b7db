#include "apps/dwi_bids.h"

#include "apps/batch_options.h"
#include "core/error.h"
#include "core/text.h"
#include "io/bids_data_set.h"

namespace twinvox {
namespace {

NamedJob job_for(const BidsSession& session, const Path& derivatives, const Arguments& arguments) {
  const std::string start = (derivatives / session.folder / session.name).string();
  NamedJob job{session.name,
               {"dwi", "--out=" + start + "_desc-preproc_dwi", "--mask-out=" + start + "_desc-brain_mask",
                "--field-out=" + start + "_desc-preproc_fieldmap", "--html=" + start + "_desc-preproc_dwi.html"},
               session.problem};
  for (const char* name : {"pe", "readout", "eddy-options", "topup-options"}) {
    if (arguments.has(name)) job.args.push_back(fmt::format("--{}={}", name, arguments.text(name)));
  }
  if (arguments.has("keep-outliers")) job.args.emplace_back("--keep-outliers");
  for (const Path& series : session.series) job.args.push_back(series.is_absolute() ? series : "." / series);
  return job;
}

}  // namespace

OptionGroup bids_group() {
  OptionGroup group = batch_group();
  std::erase_if(group.options, [](const Option& option) { return option.name == "make-folders"; });
  group.title = "A whole BIDS data set";
  group.options.insert(group.options.begin(),
                       {{"bids", "", "Correct every session of the data set IN into the derivatives folder OUT"},
                        {"subjects", "LIST", "Only these, such as 01,02"}});
  return group;
}

ExitCode run_dwi_bids(const Arguments& arguments) {
  if (arguments.operands().size() != 2 || arguments.operands()[1].empty()) {
    throw InputError("--bids takes two folders, as in 'twinvox dwi --bids study study/derivatives/twinvox'");
  }
  for (const char* name : {"out", "mask", "mask-out", "field-out", "report", "unsupervised"}) {
    if (arguments.has(name)) throw InputError("--{} is for one session; leave it out with --bids", name);
  }
  const Path raw = arguments.operands()[0], derivatives = arguments.operands()[1];
  const std::string subjects = arguments.text("subjects");
  const std::vector<std::string_view> labels = words(subjects, ", ");
  std::vector<NamedJob> jobs;
  for (const BidsSession& session : find_diffusion_sessions(raw, {labels.begin(), labels.end()})) {
    jobs.push_back(job_for(session, derivatives, arguments));
  }
  BatchOptions options = batch_options_from(arguments, derivatives / "batch");
  options.make_folders = true;
  check_derivatives_folder(derivatives);
  if (!options.dry_run) describe_derivatives(derivatives);
  return run_batch(jobs, options);
}

}  // namespace twinvox
