#include "batch/plan.h"

#include <regex.h>

#include <cmath>
#include <set>

#include "batch/children.h"
#include "core/text.h"
#include "io/file/json.h"
#include "io/fsl/fsl_image.h"
#include "operation/host.h"
#include "run/execution.h"

namespace twinvox::batch {
namespace {

/// What FSL's options call a file by.
std::string base_name_of(const std::string& path) {
  const std::string base = without_image_extension(path);
  constexpr std::string_view coefficients = "_fieldcoef";
  return base.ends_with(coefficients) ? base.substr(0, base.size() - coefficients.size()) : base;
}

/// What the jobs so far are to write.
class PlannedOutputs {
 public:
  /// A guess may also be what the names of several outputs start with.
  void add(const std::string& path, size_t task, bool is_guess) {
    files_[path] = task;
    if (SlicePattern::in(path)) bases_[Path(path).parent_path()] = task;  // A later job may read the folder.
    bases_[base_name_of(path)] = task;
    if (is_guess) guesses_[base_name_of(path)] = task;
  }

  std::set<size_t> makers_of(const FileArgument& wanted) const {
    std::set<size_t> makers;
    const auto look = [&](const std::map<std::string, size_t>& among, const std::string& key) {
      if (const auto found = among.find(key); found != among.end()) makers.insert(found->second);
    };
    look(bases_, base_name_of(wanted.path));
    look(guesses_, Path(base_name_of(wanted.path)).replace_extension());
    for (Path path = wanted.path; path.has_relative_path(); path = path.parent_path()) look(files_, path);
    if (!wanted.pattern.empty()) add_matches(wanted, makers);
    return makers;
  }

 private:
  void add_matches(const FileArgument& wanted, std::set<size_t>& makers) const {
    regex_t expression;
    if (regcomp(&expression, wanted.pattern.c_str(), REG_EXTENDED | REG_NOSUB) != 0) return;
    const std::string folder = Path(wanted.path) / "";
    for (auto file = files_.lower_bound(folder); file != files_.end() && file->first.starts_with(folder); ++file) {
      const std::string name = file->first.substr(folder.size());
      if (name.find('/') == std::string::npos && regexec(&expression, name.c_str(), 0, nullptr, 0) == 0)
        makers.insert(file->second);
    }
    regfree(&expression);
  }

  std::map<std::string, size_t> files_, bases_, guesses_;
};

/// Its outline's, or else those that its options name.
std::vector<std::string> outputs_of(const Task& task) {
  std::vector<std::string> outputs = task.found.outputs;
  for (const FileArgument& file : task.found.file_arguments) {
    if (file.is_output && task.found.outputs.empty()) outputs.push_back(file.path);
  }
  return outputs;
}

std::vector<FileArgument> wanted_by(const Examination& found) {
  std::vector<FileArgument> wanted;
  wanted.reserve(found.inputs.size());
  for (const std::string& input : found.inputs) wanted.push_back({input});
  if (!found.problem.empty())
    std::ranges::copy_if(found.file_arguments, back_inserter(wanted),
                         [](const FileArgument& file) { return !file.is_output; });
  return wanted;
}

Outcome outcome_before_running(const Task& task, const std::vector<Task>& tasks) {
  for (const size_t need : task.needs) {
    if (!tasks[need].is_pending()) return blocked_by(tasks[need].name);
  }
  if (!task.needs.empty()) return {.message = fmt::format("waits for '{}'", tasks[task.needs.back()].name)};
  if (!task.found.problem.empty()) return failed({ExitCode::bad_input, task.found.problem});
  const Outcome& earlier = task.found.earlier;
  if (earlier.succeeded() && task.verify && earlier.verdict != Verdict::agree) return {.message = "to be verified"};
  return earlier;
}

Outcome clash_over(const std::string& file, const std::string& other_job) {
  return failed(
      {ExitCode::bad_input, fmt::format("'{}' writes {} too; give each job outputs of its own", other_job, file)});
}

/// Fails both of two jobs that write one file, or of which the later writes what the earlier reads.
void refuse_clashes(std::vector<Task>& tasks) {
  std::map<std::string, Task*> writers, readers;
  for (Task& task : tasks) {
    for (const std::string& output : outputs_of(task)) {
      if (Task* other = writers.emplace(output, &task).first->second; other != &task) {
        task.outcome = clash_over(output, other->name);
        other->outcome = clash_over(output, task.name);
      } else if (const auto reader = readers.find(output); reader != readers.end()) {
        task.outcome = reader->second->outcome =
            failed({ExitCode::bad_input,
                    fmt::format("'{}' reads {}, which the later job '{}' writes; swap them, or rename the output",
                                reader->second->name, output, task.name)});
      }
    }
    for (const FileArgument& input : wanted_by(task.found)) readers.emplace(input.path, &task);
  }
}

/// Gives each job its needs, and decides which jobs are to be run, skipped, failed or blocked.
void link_tasks(std::vector<Task>& tasks) {
  PlannedOutputs planned;
  for (size_t index = 0; index < tasks.size(); ++index) {
    Task& task = tasks[index];
    const bool is_unread = task.found.outputs.empty();
    std::set<size_t> needs;
    std::vector<std::string> unexplained;
    for (const FileArgument& wanted : wanted_by(task.found)) {
      const std::set<size_t> makers = planned.makers_of(wanted);
      needs.insert(makers.begin(), makers.end());
      std::error_code ignored;
      if (is_unread && makers.empty() && !std::filesystem::exists(wanted.path, ignored))
        unexplained.push_back(wanted.path);
    }
    task.needs.assign(needs.begin(), needs.end());
    if (task.is_pending()) task.outcome = outcome_before_running(task, tasks);
    if (task.outcome.succeeded()) continue;
    for (const std::string& output : outputs_of(task)) planned.add(output, index, is_unread);
    // A job that waits cannot tell its outputs yet, but they are among the files that nothing else accounts for.
    if (task.is_pending() && task.found.computes) {
      for (const std::string& path : unexplained) planned.add(path, index, false);
    }
  }
}

/// Well below what the kernel takes as arguments of a program.
constexpr size_t most_command_bytes = 100'000;

void check_names(const std::vector<NamedJob>& jobs) {
  if (jobs.size() > max_batch_jobs) throw InputError("a batch holds at most {} jobs; divide it", max_batch_jobs);
  std::set<std::string_view> names;
  for (const NamedJob& job : jobs) {
    if (job.name.empty() || job.name.size() > 1000)
      throw InputError("job {} needs a name of 1 to 1000 bytes", names.size() + 1);
    if (!names.insert(job.name).second)
      throw InputError("two jobs are named '{}'; give each its own name", excerpt(job.name));
  }
}

Task task_for(const NamedJob& job) {
  Task task{valid_utf8(job.name), job.args};
  task.warnings = job.warnings;
  if (!task.args.empty() && Path(task.args.front()).filename() == "twinvox") task.args.erase(task.args.begin());
  const std::string line = shell_words(task.args);
  const std::string problem = !job.problem.empty()                   ? job.problem
                              : task.args.empty()                    ? "it has no command; start its args with one"
                              : line.size() > most_command_bytes     ? "its command is too long; use --config"
                              : line.find('\0') != std::string::npos ? "its command holds a zero byte; remove that"
                                                                     : "";
  if (!problem.empty()) task.outcome = failed({ExitCode::bad_input, problem});
  return task;
}

}  // namespace

Plan::Plan(const std::vector<NamedJob>& jobs, const BatchOptions& batch_options)
    : options(batch_options), folder{resolved(options.folder)} {
  check_names(jobs);
  std::vector<size_t> sound;
  for (const NamedJob& job : jobs) {
    if (tasks.emplace_back(task_for(job)).is_pending()) sound.push_back(tasks.size() - 1);
  }
  examine(sound);
  refuse_clashes(tasks);
  protect_own_files();
  if (options.verify_fraction > 0) choose_sample();
  link_tasks(tasks);
  if (options.slabs > 1) split();
}

void Plan::protect_own_files() {
  for (const Path& source : options.sources) writers_[resolved(source)] = "";
  if (!options.page.empty()) writers_[resolved(options.page)] = "";
  for (Task& task : tasks) {
    for (const std::string& output : outputs_of(task)) {
      if (!writers_.emplace(output, task.name).first->second.empty()) continue;
      task.outcome = failed({ExitCode::bad_input, fmt::format("{} belongs to the batch; choose another name", output)});
    }
  }
}

void Plan::examine(const std::vector<size_t>& indices) {
  const size_t at_once = std::min(options.threads.value_or(default_thread_count()), 16);
  Children children;
  for (auto next = indices.begin(); next != indices.end() || children.count() > 0;) {
    if (next != indices.end() && children.count() < at_once) {
      children.start_step(*next, {.make_folders = options.make_folders, .backend = options.backend}, folder,
                          tasks[*next].args);
      ++next;
    } else {
      const Children::Ended ended = children.next();
      tasks[ended.tag].found =
          decoded<Examination>(ended.printed)
              .value_or(Examination{.problem = fmt::format("reading its inputs {}; check them", ended.description())});
    }
  }
}

void Plan::reexamine(size_t index) {
  examine({index});
  Task& task = tasks[index];
  for (const std::string& output : task.found.outputs) {
    const std::string& writer = writers_.emplace(output, task.name).first->second;
    if (writer != task.name && task.slab == 0) task.outcome = clash_over(output, writer.empty() ? "batch" : writer);
  }
}

void Plan::choose_sample() {
  // Only linking tells a job that waits for its input from a bad one, which would verify nothing.
  std::vector<Task> linked = tasks;
  link_tasks(linked);
  // By a digest of the name, the sample is spread evenly and is the same in the next run.
  std::multimap<std::string, Task*> candidates;
  for (size_t index = 0; index < tasks.size(); ++index) {
    if (tasks[index].found.computes && linked[index].outcome.exit_code == ExitCode::done)
      candidates.emplace(digest_of(digest_of(tasks[index].name)), &tasks[index]);
  }
  auto left = std::llround(std::ceil(options.verify_fraction * static_cast<double>(candidates.size()) - 1e-9));
  for (const auto& candidate : candidates) candidate.second->verify = left-- > 0;
}

void Plan::split() {
  std::vector<Task> parts;
  std::vector<size_t> new_index;
  for (Task& task : tasks) {
    for (size_t& need : task.needs) need = new_index[need];
    if (task.is_pending() && task.found.most_slabs > 1) {
      task.slabs = static_cast<int>(std::min<int64_t>(options.slabs, task.found.most_slabs));
      Task part = task;
      task.needs.clear();
      for (part.slab = 1; part.slab <= task.slabs; ++part.slab) {
        part.name = fmt::format("{} (slab {} of {})", task.name, part.slab, task.slabs);
        task.needs.push_back(parts.size());
        parts.push_back(part);
      }
      task.outcome.message = "waits for its slabs";
    }
    new_index.push_back(parts.size());
    parts.push_back(std::move(task));
  }
  tasks = std::move(parts);
}

Order Plan::order_for(const Task& task) const {
  return {.step = Step::run,
          .name = task.name,
          .slab = task.slab,
          .slabs = task.slabs,
          .verify = task.verify,
          .make_folders = options.make_folders,
          .backend = options.backend,
          .threads = options.threads.value_or(0),
          .memory = options.memory.value_or(0),
          .gpu_memory = options.gpu_memory.value_or(0),
          .gpu_timeout = options.gpu_timeout,
          .warnings = task.warnings};
}

void Plan::clear_leftovers() const {
  for (const Task& task : tasks) {
    std::filesystem::remove(folder.outcome(task.name));
    if (task.outcome.status == Status::failed || task.outcome.status == Status::blocked) {
      const File log = File::open_to_write(folder.log(task.name));
      const std::string text =
          fmt::format("== twinvox {}\ntwinvox: error: {}\n", shell_words(task.args), task.outcome.message);
      log.write(log.size(), std::as_bytes(std::span(text)));
    }
    if (task.outcome.status != Status::skipped) continue;
    // The job was killed between putting its outputs in place and removing its workspace.
    const Path workspace = checkpoint_folder(task.found.outputs.front());
    std::error_code gone;
    if (!exists(workspace) ||
        last_write_time(workspace / "lock", gone) > last_write_time(files_of_output(task.found.outputs.front()).at(0)))
      continue;
    try {
      ClaimedFolder(workspace).keep(false);
    } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): then it is another run's.
    }
  }
}

std::vector<Row> Plan::rows() const {
  std::vector<Row> all;
  all.reserve(tasks.size());
  for (const Task& task : tasks) {
    all.push_back({task.name, task.found.command + (task.slab > 0 ? " slab" : ""), task.outcome});
    // A job that is finished, or does not run, has not been given these warnings.
    std::vector<std::string>& told = all.back().outcome.warnings;
    for (const std::string& warning : task.warnings) {
      if (std::ranges::count(told, warning) == 0) told.push_back(warning);
    }
  }
  return all;
}

}  // namespace twinvox::batch
