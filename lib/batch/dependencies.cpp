#include "batch/dependencies.h"

#include <regex.h>

#include <set>

#include "io/fsl/fsl_image.h"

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

}  // namespace

Outcome clash_over(const std::string& file, const std::string& other_job) {
  return failed(
      {ExitCode::bad_input, fmt::format("'{}' writes {} too; give each job outputs of its own", other_job, file)});
}

std::vector<std::string> outputs_of(const Task& task) {
  std::vector<std::string> outputs = task.found.outputs;
  for (const FileArgument& file : task.found.file_arguments) {
    if (file.is_output && task.found.outputs.empty()) outputs.push_back(file.path);
  }
  return outputs;
}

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

}  // namespace twinvox::batch
