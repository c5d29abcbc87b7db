#include "batch/batch.h"

#include <algorithm>

#include "batch/plan.h"
#include "batch/summary.h"
#include "core/text.h"
#include "run/interrupts.h"
#include "run/workspace/claim.h"

namespace twinvox {
namespace {

void check_page(const BatchOptions& options) {
  const Path folder = resolved(options.page).parent_path();
  const bool will_be_made = options.make_folders || folder / "" == resolved(options.folder) / "";
  if (exists(folder) || !will_be_made) check_writable(options.page);
  if (!exists(options.page)) return;
  // Any other file may be an input: a job with a bad option cannot tell which it reads.
  constexpr std::string_view opening = "<!doctype html";
  const std::string start = lower_case(File::open_to_read(options.page).read_start(opening.size()));
  if (!start.empty() && start != opening)
    throw InputError("--html would overwrite {}, which is no page; choose another name", options.page.string());
}

}  // namespace

ExitCode run_batch(const std::vector<NamedJob>& jobs, const BatchOptions& options) {
  if (jobs.empty()) throw InputError("the batch has no jobs; list at least one");
  if (options.slabs > 1 && options.verify_fraction > 0)
    throw InputError("--verify runs whole jobs; give it or --split, not both");
  if (options.slurm) batch::check_sbatch_options(options.slurm->sbatch);
  if (!options.page.empty()) check_page(options);
  if (options.dry_run) return batch::announce(batch::Plan(jobs, options).rows(), options.quiet, "ready");

  batch::Folder{options.folder}.create();
  std::optional<Claim> claim(
      std::in_place, options.folder,
      fmt::format("another batch is running in {}; wait for it, or name another --logs", options.folder.string()));
  const OnInterrupt withdrawal(OnInterrupt::Phase::remove_files, [&] { claim.reset(); });
  batch::check_not_queued({options.folder});
  if (!options.page.empty()) create_directories(resolved(options.page).parent_path());
  batch::Plan plan(jobs, options);
  plan.clear_leftovers();
  batch::write_summary(plan.rows(), plan.folder, "");
  Console console(options.quiet);
  std::vector<batch::Row> rows;
  if (options.slurm && std::ranges::any_of(plan.tasks, &batch::Task::is_pending)) {
    batch::submit_to_slurm(plan, console);
    if (!options.slurm->wait) return batch::announce(plan.rows(), true);
    rows = batch::rows_of_submission(plan.folder);
  } else {
    batch::run_here(plan, console);
    rows = plan.rows();
  }
  batch::write_summary(rows, plan.folder, options.page);
  console.note("Logs and summary: " + options.folder.string());
  return batch::announce(rows, options.quiet);
}

}  // namespace twinvox
