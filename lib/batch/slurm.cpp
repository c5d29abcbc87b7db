#include <fmt/format.h>
#include <fmt/ranges.h>

#include "batch/plan.h"
#include "batch/slurm_queue.h"
#include "core/range.h"
#include "core/text.h"

namespace twinvox::batch {
namespace {

/// Slurm's default allows 4 MiB.
constexpr size_t most_script_bytes = 3 * mebibyte;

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

class Submitter {
 public:
  Submitter(const Plan& plan, Console& console)
      : plan_(plan),
        console_(console),
        cluster_(clusters_in(plan.options.slurm->sbatch)),
        most_tasks_(most_array_tasks(cluster_)) {}

  void submit_stage(const std::vector<const Task*>& tasks) {
    std::vector<std::string> arrays;
    for (auto task = tasks.begin(); task != tasks.end();) {
      std::string cases;
      size_t count = 0;
      for (; task != tasks.end() && count < std::max<size_t>(1, most_tasks_) && cases.size() < most_script_bytes;
           ++task)
        cases += fmt::format("{}) {} ;;\n", count++, command_of(order_for(**task), (*task)->args));
      const std::optional<int> at_once = plan_.options.jobs_at_once;
      std::vector<std::string> options;
      if (most_tasks_ > 0)
        options.push_back(fmt::format("--array=0-{}{}", count - 1, at_once ? fmt::format("%{}", *at_once) : ""));
      const char* task_number = most_tasks_ > 0 ? "$SLURM_ARRAY_TASK_ID" : "0";
      arrays.push_back(submit(fmt::format("case {} in\n{}esac", task_number, cases), options));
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
    // Of several clusters, Slurm picks one for each job, and a dependency holds only within it.
    if (!submitted_.empty() && !cluster_.empty()) arguments.push_back("--clusters=" + cluster_);
    arguments.insert(arguments.end(), {"--parsable", "--chdir=" + plan_.folder.slurm().string(), script});
    // Slurm may take a job although its reply never comes.
    submitted_.push_back({.cluster = cluster_});
    note_submitted(plan_.folder, submitted_);
    const std::optional<Children::Ended> reply = ask_slurm("sbatch", arguments);
    for (const std::string_view line : words(reply ? std::string_view(reply->printed) : "", "\n")) {
      const SlurmJob job = job_named(line);
      if (job.number.empty()) continue;
      submitted_.back() = job;
      cluster_ = job.cluster;
      note_submitted(plan_.folder, submitted_);
      return job.number;
    }
    // It has not, if the cluster is unknown; and squeue could never say so.
    if (!reply || reply->printed.find("cluster") != std::string::npos) {
      submitted_.pop_back();
      note_submitted(plan_.folder, submitted_);
    }
    if (!reply)
      throw InputError("cannot start sbatch. Run this where Slurm's commands are on the PATH, or leave out --slurm");
    throw InputError("sbatch refused {}: {}. Check --sbatch", script.string(),
                     fmt::join(words(reply->printed, "\n"), "; "));
  }

  const Plan& plan_;
  Console& console_;
  std::string cluster_;
  size_t most_tasks_;
  std::vector<std::string> awaited_;
  std::vector<SlurmJob> submitted_;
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

void submit_to_slurm(const Plan& plan, Console& console) {
  create_directories(plan.folder.slurm());
  write_atomically(plan.folder.submission(), encoded(Submission{.rows = plan.rows()}));
  Submitter submitter(plan, console);
  for (const std::vector<const Task*>& stage : stages_of(plan)) submitter.submit_stage(stage);
  submitter.submit_summary(plan.options.slurm->wait);
}

}  // namespace twinvox::batch
