#include "batch/slurm_queue.h"

#include <unistd.h>

#include "batch/plan.h"
#include "core/text.h"

namespace twinvox::batch {
namespace {

/// The jobs of the last submission as sbatch names them, each followed by a comma. "?" stands for an unknown number.
Path submitted_jobs_file(const Folder& folder) { return folder.slurm() / "submitted.txt"; }

/// The lines that squeue prints, whatever filters the user has set for it. Nothing on a machine without Slurm.
std::optional<std::vector<std::string>> queue_lines(const Folder& folder, const std::string& cluster,
                                                    const std::vector<std::string>& options) {
  constexpr int not_found = 127;
  std::vector<std::string> command{"-u", "SLURM_CLUSTERS"};
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (const std::string_view variable = *entry; variable.starts_with("SQUEUE_"))
      command.insert(command.end(), {"-u", std::string(variable.substr(0, variable.find('=')))});
  }
  command.insert(command.end(), {"squeue", "--noheader", "--all"});
  if (!cluster.empty()) command.push_back("--clusters=" + cluster);
  command.insert(command.end(), options.begin(), options.end());
  const std::optional<Children::Ended> reply = ask_slurm("env", command);
  if (!reply || reply->code == not_found) return std::nullopt;
  const std::vector<std::string_view> lines = words(reply->printed, "\n");
  if (reply->code != 0 && reply->printed.find("Invalid job id") == std::string::npos) {
    throw InputError(
        "squeue cannot tell whether this batch is still on Slurm ({}). Try again later, or if you know that it is not, "
        "remove {}",
        fmt::join(lines, "; "), submitted_jobs_file(folder).string());
  }
  return std::vector<std::string>(lines.begin(), lines.end());
}

/// A job whose number is unknown is found by its working folder, which is the batch's own.
std::vector<std::string> numbers_in_folder(const Folder& folder, const std::string& cluster) {
  std::vector<std::string> numbers;
  const auto lines = queue_lines(folder, cluster, {fmt::format("--user={}", getuid()), "--format=%F %Z"});
  for (const std::string& line : lines.value_or(std::vector<std::string>())) {
    if (const size_t blank = line.find(' ');
        blank != line.npos && resolved(line.substr(blank + 1)) == resolved(folder.slurm()))
      numbers.push_back(line.substr(0, blank));
  }
  return numbers;
}

}  // namespace

std::optional<Children::Ended> ask_slurm(const std::string& command, const std::vector<std::string>& arguments) {
  Children children;
  try {
    children.start(0, command, arguments);
  } catch (const std::system_error& error) {
    if (error.code() == std::errc::no_such_file_or_directory) return std::nullopt;
    throw;
  }
  return children.next();
}

SlurmJob job_named(std::string_view line) {
  const std::vector<std::string_view> parts = words(line, "; \r");
  const size_t mark = line.find(';');
  return {parts.size() == (mark == line.npos ? 1 : 2) && parse_number(parts.front()) ? std::string(parts.front()) : "",
          mark == line.npos ? "" : std::string(trimmed(line.substr(mark + 1)))};
}

std::string clusters_in(const std::string& options) {
  std::string clusters;
  const std::vector<std::string_view> given = words(options, " \t=\"'");
  for (size_t at = 0; at < given.size(); ++at) {
    const bool takes_next = given[at] == "-M" || given[at] == "--clusters" || given[at] == "--cluster";
    if (takes_next ? at + 1 < given.size() : given[at].starts_with("-M"))
      clusters = takes_next ? given[at + 1] : given[at].substr(2);
  }
  // These override a script's lines.
  for (const char* name : {"SLURM_CLUSTERS", "SBATCH_CLUSTERS"}) {
    if (const char* value = std::getenv(name)) clusters = value;
  }
  return clusters;
}

size_t most_array_tasks(const std::string& clusters) {
  double most = 1000;  // Slurm's default allows one more.
  std::vector<std::string_view> names = words(clusters, ",");
  if (names.empty() || clusters == "all") names = {""};
  for (const std::string_view name : names) {
    std::vector<std::string> arguments{"show", "config"};
    if (!name.empty()) arguments.insert(arguments.begin(), fmt::format("--clusters={}", name));
    const std::string config = ask_slurm("scontrol", arguments).value_or(Children::Ended()).printed;
    const std::vector<std::string_view> parts = words(config, " \t\n=,");
    for (size_t at = 0; at + 1 < parts.size(); ++at) {
      if (parts[at] == "MaxArraySize" || parts[at] == "max_array_tasks")
        most = std::clamp(parse_number(parts[at + 1]).value_or(most), 0.0, most);
    }
  }
  return static_cast<size_t>(most);
}

void note_submitted(const Folder& folder, std::span<const SlurmJob> jobs) {
  std::string text;
  for (const auto& [number, clusters] : jobs) {
    for (const std::string_view cluster : words(clusters, ","))
      text += fmt::format("{};{},", number.empty() ? "?" : number, cluster);
    if (clusters.empty()) text += (number.empty() ? "?" : number) + ",";
  }
  write_atomically(submitted_jobs_file(folder), text);
}

void check_not_queued(const Folder& folder) {
  if (!exists(submitted_jobs_file(folder))) return;
  std::map<std::string, std::vector<std::string>> by_cluster;
  const std::string submitted = read_text(submitted_jobs_file(folder), mebibyte);
  for (const std::string_view entry : words(submitted, ",")) {
    const auto [number, cluster] = job_named(entry);
    const std::vector<std::string> found = number.empty() ? numbers_in_folder(folder, cluster) : std::vector{number};
    for (const std::string& one : found) {
      if (std::ranges::count(by_cluster[cluster], one) == 0) by_cluster[cluster].push_back(one);
    }
  }
  for (const auto& [cluster, numbers] : by_cluster) {
    const auto lines = queue_lines(folder, cluster, {"--format=%F", fmt::format("--jobs={}", fmt::join(numbers, ","))});
    if (!lines) return;  // The folder has moved to a machine without Slurm.
    if (std::ranges::find_first_of(*lines, numbers) == lines->end()) continue;
    throw InputError("this batch is still on Slurm; wait for it, or end it with 'scancel {}{}'",
                     cluster.empty() ? "" : fmt::format("--clusters={} ", cluster), fmt::join(numbers, " "));
  }
  std::filesystem::remove(submitted_jobs_file(folder));
}

}  // namespace twinvox::batch
