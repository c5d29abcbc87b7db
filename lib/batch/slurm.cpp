#include <fmt/format.h>

#include "batch/children.h"
#include "batch/plan.h"
#include "core/range.h"
#include "core/text.h"

namespace twinvox::batch {
namespace {

/// Slurm's defaults allow 1001 tasks in an array, and 4 MiB in a script.
constexpr size_t most_array_tasks = 1000, most_script_bytes = 3 * mebibyte;

/// The tasks of one stage need only those of the stages before.
std::vector<std::vector<const Task*>> stages_of(const Plan& plan) {
  std::vector<std::vector<const Task*>> stages;
  std::vector<size_t> stage_of(plan.tasks.size());
  for (size_t index = 0; index < plan.tasks.size(); ++index) {
    if (!plan.tasks[index].is_pending()) continue;
    for (const size_t need : plan.tasks[index].needs) stage_of[index] = std::max(stage_of[index], stage_of[need] + 1);
    stages.resize(std::max(stages.size(), stage_of[index] + 1));
    stages[stage_of[index]].push_back(&plan.tasks[index]);
  }
  return stages;
}

/// The numbers of the jobs of the last submission, each followed by a comma.
Path submitted_jobs_file(const Folder& folder) { return folder.slurm() / "submitted.txt"; }

/// Returns what it printed. Throws a system_error if there is no such command.
std::string ask_slurm(const std::string& command, const std::vector<std::string>& arguments) {
  Children children;
  children.start(0, command, arguments);
  return children.next().printed;
}

class Submitter {
 public:
  Submitter(const Plan& plan, Console& console) : plan_(plan), console_(console) {}

  void submit_stage(const std::vector<const Task*>& tasks) {
    std::vector<std::string> arrays;
    for (auto task = tasks.begin(); task != tasks.end();) {
      std::string cases;
      size_t count = 0;
      for (; task != tasks.end() && count < most_array_tasks && cases.size() < most_script_bytes; ++task)
        cases += fmt::format("{}) {} ;;\n", count++, command_of(order_for(**task), (*task)->args));
      const std::optional<int> at_once = plan_.options.jobs_at_once;
      arrays.push_back(submit(fmt::format("case $SLURM_ARRAY_TASK_ID in\n{}esac", cases),
                              {fmt::format("--array=0-{}{}", count - 1, at_once ? fmt::format("%{}", *at_once) : "")}));
      console_.note(fmt::format("Submitted array {} with {}", arrays.back(), counted(count, "job")));
    }
    awaited_ = arrays;
  }

  void submit_summary(bool wait) {
    const Path& page = plan_.options.page;
    const std::string command = command_of({.step = Step::summarise}, {page.empty() ? Path() : resolved(page)});
    if (wait) console_.note("Waiting for them; they go on if this is interrupted");
    const std::string job = submit(command, wait ? std::vector<std::string>{"--wait"} : std::vector<std::string>());
    if (!wait)
      console_.note(fmt::format("Job {} will then write {}", job, (plan_.folder.path / "summary.csv").string()));
  }

 private:
  Order order_for(const Task& task) const {
    Order order = plan_.order_for(task);
    order.may_be_preempted = true;
    for (const size_t need : task.needs) order.needs.push_back(plan_.tasks[need].name);
    return order;
  }

  std::string command_of(const Order& order, const std::vector<std::string>& args) const {
    return fmt::format("exec {} {}", shell_words({std::filesystem::read_symlink("/proc/self/exe")}),
                       shell_words(step_words(order, plan_.folder, args)));
  }

  /// The user's options come after the batch's defaults, and so override them. Returns the job's number.
  std::string submit(const std::string& body, std::vector<std::string> arguments) {
    const Path script = plan_.folder.slurm() / fmt::format("step-{}.sh", ++scripts_);
    write_atomically(script,
                     fmt::format("#!/bin/sh\n#SBATCH --job-name=twinvox --requeue --open-mode=append\n"
                                 "#SBATCH {}\ncd {} || exit 4\n"
                                 "export OMP_NUM_THREADS=\"${{SLURM_CPUS_PER_TASK:-$SLURM_CPUS_ON_NODE}}\"\n{}\n",
                                 plan_.options.slurm->sbatch, shell_words({std::filesystem::current_path()}), body));
    if (!awaited_.empty()) arguments.push_back(fmt::format("--dependency=afterany:{}", fmt::join(awaited_, ":")));
    arguments.insert(arguments.end(), {"--parsable", "--chdir=" + plan_.folder.slurm().string(), script});
    std::string printed;
    try {
      printed = ask_slurm("sbatch", arguments);
    } catch (const std::system_error& error) {
      throw InputError("{}. Run this where Slurm's commands are on the PATH, or leave out --slurm", error.what());
    }
    for (const std::string_view line : words(printed, "\n")) {
      std::string number(line.substr(0, line.find(';')));  // A cluster's name may follow.
      if (!parse_number(number)) continue;
      write_atomically(submitted_jobs_file(plan_.folder), submitted_ += number + ",");
      return number;
    }
    throw InputError("sbatch refused {}: {}. Check --sbatch", script.string(), fmt::join(words(printed, "\n"), "; "));
  }

  const Plan& plan_;
  Console& console_;
  std::vector<std::string> awaited_;
  std::string submitted_;
  int scripts_ = 0;
};

}  // namespace

void check_sbatch_options(const std::string& options) {
  if (options.find_first_of("\r\n") != std::string::npos) throw InputError("--sbatch takes its options on one line");
  for (const std::string_view word : words(options)) {
    const std::string_view name = word.substr(0, word.starts_with("--") ? word.find('=') : 2);
    for (const std::string_view ours : {"-a", "--array", "-D", "--chdir", "-W", "--wait", "--wrap", "--test-only"}) {
      if (name == ours)
        throw InputError("--sbatch cannot take {}; see --jobs, --wait and --dry-run of the batch itself", name);
    }
  }
}

void check_not_queued(const Folder& folder) {
  if (!exists(submitted_jobs_file(folder))) return;
  const std::string submitted = read_text(submitted_jobs_file(folder), mebibyte);
  const std::vector<std::string_view> numbers = words(submitted, ",");
  std::string listed;
  try {
    listed = ask_slurm("squeue", {"--noheader", "--format=%F", fmt::format("--jobs={}", fmt::join(numbers, ","))});
  } catch (const std::system_error&) {
    return;  // The folder has moved to a machine without Slurm.
  }
  const std::vector<std::string_view> lines = words(listed, "\n");
  if (std::ranges::find_first_of(lines, numbers) != lines.end())
    throw InputError("this batch is still on Slurm; wait for it, or end it with 'scancel {}'", fmt::join(numbers, " "));
  std::filesystem::remove(submitted_jobs_file(folder));
}

void submit_to_slurm(const Plan& plan, Console& console) {
  create_directories(plan.folder.slurm());
  write_atomically(plan.folder.submission(), encoded(Submission{.rows = plan.rows()}));
  Submitter submitter(plan, console);
  for (const std::vector<const Task*>& stage : stages_of(plan)) submitter.submit_stage(stage);
  submitter.submit_summary(plan.options.slurm->wait);
}

}  // namespace twinvox::batch
