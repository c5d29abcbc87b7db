#pragma once

#include "batch/batch.h"
#include "core/error.h"

// What a batch and the processes of its jobs tell each other, and what they leave in the batch's folder.

namespace twinvox::batch {

enum class Status { pending, done, skipped, failed, blocked };
enum class Verdict { none, agree, disagree, no_gpu };

std::string name_of(Status status);
std::string name_of(Verdict verdict);

/// How a job ended: one row of the summary.
struct Outcome {
  Status status = Status::pending;
  ExitCode exit_code = ExitCode::done;
  std::string message;
  std::string backend, device;
  double seconds = 0;
  std::vector<std::string> fallbacks;  ///< Each "KIND: ACTION", in the words of the run report.
  std::vector<std::string> warnings;
  std::map<std::string, double> figures;
  Verdict verdict = Verdict::none;
  double backend_difference = 0;  ///< Relative L2, of the main output.
  std::string output, page;

  bool succeeded() const { return status == Status::done || status == Status::skipped; }
};

Outcome failed(const Failure& failure);
Outcome blocked_by(const std::string& name);

/// A file or folder that a command line names. Unlike an outline, these are known before the inputs exist.
struct FileArgument {
  std::string path;
  std::string pattern;  ///< If not empty, what is meant is the files in that folder that match it.
  bool is_output = false;
};

/// What a job's command line and the headers of its inputs show. Paths are resolved.
struct Examination {
  std::string command;
  std::string problem;  ///< Why it cannot run as things stand.
  std::vector<FileArgument> file_arguments;
  std::vector<std::string> inputs, outputs;
  bool computes = false;
  bool wants_gpu = false;
  std::int64_t most_slabs = 1;
  int own_threads = 0;  ///< Zero unless its options say.
  std::int64_t own_memory = 0;
  std::int64_t likely_bytes = 0;  ///< Of buffers, to run at full speed.
  Outcome earlier;                ///< Skipped if it is finished and unchanged, and otherwise pending.
};

/// Proof that a job made the outputs that are there.
struct Receipt {
  int format_version = 1;
  std::string request, inputs;                 ///< Digests.
  std::map<std::string, std::string> outputs;  ///< The size and time of each, by the digest of its path.
  Outcome outcome;
};

enum class Step { examine, run, summarise };

/// What a job's process is to do, and with how much of the machine. Zero stands for no limit.
struct Order {
  int format_version = 1;
  Step step = Step::examine;
  int parent = 0;  ///< The process that it must not outlive.
  std::string name;
  std::vector<std::string> needs;  ///< The names of jobs that must have succeeded.
  int slab = 0, slabs = 0;         ///< With `slabs`, it computes that slab, from 1, or joins them if that is 0.
  bool verify = false, make_folders = false, may_be_preempted = false;

  BackendChoice backend;
  Fault gpu_fault;  ///< If it has a cause, why the batch found no GPU.
  int threads = 0;
  std::int64_t memory = 0, gpu_memory = 0;
  double gpu_timeout = default_gpu_timeout;
  std::vector<std::string> warnings;  ///< For the job to pass on.
};

struct Row {
  std::string name, command;
  Outcome outcome;
};

/// What the last job of a submission to Slurm needs for the summary.
struct Submission {
  int format_version = 1;
  std::vector<Row> rows;
};

/// For Outcome, Examination, Receipt, Order and Submission.
template <typename Record>
std::string encoded(const Record& record);
/// Nothing if the text is damaged, or of a later format.
template <typename Record>
std::optional<Record> decoded(const std::string& text);

template <typename Record>
std::optional<Record> stored_in(const Path& path) {
  if (!std::filesystem::exists(path)) return std::nullopt;
  const File file = File::open_to_read(path);
  return decoded<Record>(file.read_start(file.size()));
}

/// The same in every release and on every machine.
std::string digest_of(std::string_view text);

/// Where a batch keeps its files.
struct Folder {
  Path path;

  void create() const;
  Path log(const std::string& name) const;
  /// Of the latest run only.
  Path outcome(const std::string& name) const;
  /// By the job's main output, so that renaming a job costs nothing.
  Path receipt(const Path& output) const;
  Path slurm() const { return path / "slurm"; }
  Path submission() const { return slurm() / "submission.json"; }
};

}  // namespace twinvox::batch
