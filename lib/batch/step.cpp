#include "batch/step.h"

#include <fcntl.h>
#include <fmt/chrono.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>

#include "batch/children.h"
#include "batch/figures.h"
#include "batch/receipts.h"
#include "batch/summary.h"
#include "core/grid.h"
#include "core/parallel.h"
#include "core/text.h"
#include "io/job/slab_files.h"
#include "run/verification.h"

namespace twinvox::batch {
namespace {

/// Seconds of work that an interrupted job may lose, so that short ones never wait for the disk.
constexpr double checkpoint_interval = 2;

/// A job's own options win over the batch's.
void apply_order(const Order& order, Work& work) {
  RunOptions& options = work.options;
  if (!work.names_backend) options.backend = order.backend;
  if (options.backend.kind != BackendChoice::Kind::cpu && options.backend.devices.empty() &&
      !options.backend.all_devices) {
    options.backend.devices = order.backend.devices;
  }
  if (!order.gpu_fault.cause.empty()) options.gpu_fault = order.gpu_fault;
  if (!work.names_threads && order.threads > 0) options.threads = order.threads;
  if (!work.names_gpu_timeout) options.gpu_timeout = order.gpu_timeout;
  if (!options.memory && order.memory > 0) options.memory = order.memory;
  if (!options.gpu_memory && order.gpu_memory > 0) options.gpu_memory = order.gpu_memory;
  if (!options.resume && !order.may_be_preempted) options.checkpoint_interval = checkpoint_interval;
  options.resume = true;
  options.warnings.insert(options.warnings.end(), order.warnings.begin(), order.warnings.end());
  if (order.slab > 0) options.report.clear();
}

/// A job of a batch, in its own process.
class JobStep {
 public:
  JobStep(const Order& order, const Folder& folder, const std::vector<std::string>& args, const Interpret& interpret)
      : order_(order), folder_(folder), args_(args), work_(interpret(with_slab_option(args))) {
    apply_order(order, work_);
  }

  Examination examine() {
    const RunOptions& options = work_.options;
    const bool computes = !work_.run;
    Examination found{.command = work_.command,
                      .file_arguments = work_.file_arguments,
                      .computes = computes,
                      .wants_gpu = work_.make_job && options.backend.kind != BackendChoice::Kind::cpu,
                      .most_slabs = work_.can_split ? max_axis_samples : 1,
                      .own_threads = work_.names_threads ? options.threads : 0,
                      .own_memory = options.memory.value_or(0)};
    try {
      found.earlier = open().earlier();
      found.inputs.assign(files_.inputs.begin(), files_.inputs.end());
      found.outputs.assign(files_.outputs.begin(), files_.outputs.end());
      if (!job_) return found;
      if (found.earlier.status == Status::pending && !lacks_folders()) check_outputs(*job_, options);
      found.most_slabs = std::min(found.most_slabs, job_->outline().units);
      found.likely_bytes = likely_bytes(*job_);
    } catch (const std::exception&) {
      found.problem = current_failure().text;
    }
    return found;
  }

  Outcome run() {
    const ReceiptStore receipts = open();
    Outcome earlier = receipts.earlier();
    const bool is_finished = earlier.status == Status::skipped;
    if (is_finished && (!order_.verify || earlier.verdict == Verdict::agree)) {
      std::fputs("Finished and unchanged\n", stderr);
      return earlier;
    }
    if (!is_finished && !earlier.message.empty()) fmt::print(stderr, "Running again, since {}\n", earlier.message);
    if (order_.make_folders) {
      for (const Path& output : files_.outputs) create_directories(anchor_of(output).parent_path());
    }
    if (work_.run) return run_plainly(receipts);
    if (order_.verify) {
      if (const std::optional<Outcome> verified = run_on_both(receipts, earlier)) return *verified;
    }
    Outcome outcome = is_finished ? earlier : compute(receipts);
    if (order_.verify) outcome.verdict = Verdict::no_gpu, outcome.exit_code = ExitCode::backend_unusable;
    return outcome;
  }

 private:
  std::vector<std::string> with_slab_option(std::vector<std::string> args) const {
    if (order_.slabs == 0) return args;
    args.insert(args.begin() + 1, order_.slab > 0 ? fmt::format("--slab={}/{}", order_.slab, order_.slabs)
                                                  : fmt::format("--join={}", order_.slabs));
    return args;
  }

  ReceiptStore open() {
    if (work_.make_job) {
      job_ = work_.make_job();
      for (const Path& input : job_->inputs) files_.inputs.push_back(resolved(input));
      for (const Output& output : job_->outputs) files_.outputs.push_back(resolved(output.path));
      // Slabs that the batch cut itself are gone once they are joined.
      for (int slab = 1; order_.slabs == 0 && slab <= work_.joined_slabs; ++slab)
        files_.inputs.push_back(resolved(slab_file(job_->outputs.front().path, {slab, work_.joined_slabs})));
      if (!work_.options.report.empty()) files_.outputs.push_back(resolved(work_.options.report));
      for (const Path& output : work_.options.callers_outputs) files_.outputs.push_back(resolved(output));
    } else {
      for (const FileArgument& file : work_.file_arguments)
        (file.is_output ? files_.outputs : files_.inputs).emplace_back(file.path);
    }
    return {folder_, args_, work_.options.settings, files_};
  }

  bool lacks_folders() const {
    return order_.make_folders && std::ranges::any_of(files_.outputs, [](const Path& output) {
             return !exists(anchor_of(output).parent_path());
           });
  }

  Outcome run_plainly(const ReceiptStore& receipts) const {
    if (order_.threads > 0) set_thread_count(order_.threads);
    const Stopwatch clock;
    const ExitCode code = work_.run();
    if (code != ExitCode::done) return failed({code, "its check did not pass; the log has the figures"});
    const Outcome outcome{.status = Status::done,
                          .seconds = clock.seconds(),
                          .output = files_.outputs.empty() ? "" : files_.outputs.front().string()};
    receipts.record(outcome);
    return outcome;
  }

  Outcome compute(const ReceiptStore& receipts) {
    Execution execution(work_.options);
    execution.compute([&] { return std::move(job_); });
    const Outcome outcome = commit(execution, outcome_of(execution), receipts);
    for (int slab = 1; order_.slab == 0 && slab <= order_.slabs; ++slab)
      std::filesystem::remove(slab_file(execution.job().outputs.front().path, {slab, order_.slabs}));
    return outcome;
  }

  Outcome commit(Execution& execution, Outcome outcome, const ReceiptStore& receipts) const {
    if (!work_.options.page.empty() && order_.slab == 0) outcome.page = resolved(work_.options.page);
    receipts.record_staged(outcome, execution.workspace(), paths_of(execution.job().outputs));
    execution.commit();
    receipts.record(outcome);  // What went to another disk has a new time.
    return outcome;
  }

  /// Nothing if there is no GPU. The outputs of a job that is finished already stay as they are.
  std::optional<Outcome> run_on_both(const ReceiptStore& receipts, const Outcome& earlier) const {
    BothBackends runs(work_.options);
    try {
      runs.gpu.compute(work_.make_job);
    } catch (const BackendError&) {
      fmt::print(stderr, "twinvox: warning: not verified: {}\n", current_failure().text);
      return std::nullopt;
    }
    runs.cpu.compute(work_.make_job);
    const Verification verification = runs.compare();
    std::fputs(text_of(verification).c_str(), stderr);

    Execution& kept = work_.options.backend.kind == BackendChoice::Kind::cpu ? runs.cpu : runs.gpu;
    Outcome outcome = earlier.status == Status::skipped ? earlier : outcome_of(kept);
    outcome.verdict = verification.passed() ? Verdict::agree : Verdict::disagree;
    if (!verification.outputs.empty() && verification.outputs.front().difference)
      outcome.backend_difference = std::min(verification.outputs.front().difference->relative_l2(), 1e30);
    if (const auto bad = std::ranges::find(verification.outputs, false, &Comparison::passed);
        bad != verification.outputs.end()) {
      outcome.status = Status::failed;
      outcome.exit_code = ExitCode::comparison_failed;
      outcome.message = fmt::format("the backends disagree on {}: {}", bad->name, bad->failures.front());
      return outcome;
    }
    if (earlier.status != Status::skipped) return commit(kept, outcome, receipts);
    receipts.record(outcome);
    return outcome;
  }

  Order order_;
  Folder folder_;
  std::vector<std::string> args_;
  Work work_;
  std::unique_ptr<Job> job_;
  JobFiles files_;
};

/// Returns the descriptor, which also stands for standard output and error from then on.
int print_into(const Path& path) {
  const int descriptor = open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
  if (descriptor < 0) throw std::system_error(errno, std::generic_category(), "cannot write " + path.string());
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) dup2(descriptor, stream);
  return descriptor;
}

void tell_examination(const std::function<Examination()>& examine) {
  // Libraries print what they dislike in a file, which must not mix with the answer.
  FILE* answer = fdopen(dup(STDOUT_FILENO), "w");
  print_into("/dev/null");
  Examination found;
  try {
    found = examine();
  } catch (const std::exception&) {
    found.problem = current_failure().text;
  }
  std::fputs(encoded(found).c_str(), answer);
  std::fclose(answer);
}

ExitCode run_logged(const Order& order, const Folder& folder, const std::vector<std::string>& args,
                    const std::function<Outcome()>& run) {
  // The same job may still be ending under a batch that was killed, or running for an earlier submission.
  flock(print_into(folder.log(order.name)), LOCK_EX);
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  fmt::print(stderr, "== {:%F %T} twinvox {}\n", *localtime_r(&now, &local), shell_words(args));
  const auto unmet = std::ranges::find_if(order.needs, [&](const std::string& name) {
    return !stored_in<Outcome>(folder.outcome(name)).value_or(Outcome()).succeeded();
  });
  Outcome outcome;
  try {
    outcome = unmet == order.needs.end() ? run() : blocked_by(*unmet);
  } catch (const std::exception&) {
    outcome = failed(current_failure());
  }
  // An interrupt's clean-up makes other threads fail; that is no outcome.
  const auto held = hold_interrupts();
  std::fflush(stdout);
  if (!outcome.succeeded()) fmt::print(stderr, "twinvox: error: {}\n", outcome.message);
  write_atomically(folder.outcome(order.name), encoded(outcome));
  return outcome.exit_code;
}

}  // namespace

ExitCode serve_step(const std::vector<std::string>& words, const Interpret& interpret) {
  const std::optional<Order> order = words.size() < 2 ? std::nullopt : decoded<Order>(words[0]);
  if (!order)
    throw InputError("{} is for the jobs of a batch of this version; run 'twinvox batch' again", step_argument);
  if (order->parent != 0) {
    std::signal(SIGTERM, SIG_DFL);
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    if (getppid() != order->parent) return ExitCode::failed;
  }
  handle_interrupts();
  const Folder folder{words[1]};
  const std::vector<std::string> args(words.begin() + 2, words.end());
  if (order->step == Step::summarise) {
    const std::vector<Row> rows = rows_of_submission(folder);
    write_summary(rows, folder, args.empty() ? "" : args.front());
    return announce(rows, false);
  }
  if (order->step == Step::run)
    return run_logged(*order, folder, args, [&] { return JobStep(*order, folder, args, interpret).run(); });
  tell_examination([&] { return JobStep(*order, folder, args, interpret).examine(); });
  return ExitCode::done;
}

}  // namespace twinvox::batch
