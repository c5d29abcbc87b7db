#include "run/execution.h"

#include <set>

#include "core/parallel.h"
#include "core/text.h"
#include "ct/probes.h"
#include "operation/host.h"
#include "operation/plugins.h"

namespace twinvox {
namespace {

/// With what a workspace adds, it must still be a valid name.
std::string short_name_of(const Path& output) { return output.filename().string().substr(0, 230); }

}  // namespace

std::vector<Path> paths_of(const std::vector<Output>& outputs) {
  std::vector<Path> paths(outputs.size());
  std::ranges::transform(outputs, paths.begin(), &Output::path);
  return paths;
}

void check_outputs(const Job& job, const RunOptions& options) {
  std::vector<Path> outputs = paths_of(job.outputs);
  if (!options.report.empty()) outputs.push_back(options.report);
  outputs.insert(outputs.end(), options.callers_outputs.begin(), options.callers_outputs.end());
  std::set<Path> targets;
  for (const Path& output : outputs) {
    job.check_output(output);
    if (!targets.insert(resolved(output)).second)
      throw InputError("{} is named for two outputs; give each its own name", output.string());
  }
  std::set<Path> names;  // The workspace holds them side by side.
  for (const Output& output : job.outputs) {
    if (!names.insert(output.path.filename()).second)
      throw InputError("two outputs are called {}; give each its own name", output.path.filename().string());
  }
  bool replaces_files = false;
  for (const Path& output : outputs) {
    for (const Path& file : files_of_output(output)) targets.insert(resolved(file)), replaces_files = true;
  }
  if (!replaces_files) return;
  std::vector<Path> inputs = job.inputs;
  if (!options.config.empty()) inputs.push_back(options.config);
  for (const Path& input : inputs) {
    if (targets.contains(resolved(input))) {
      throw InputError(
          "{} is both an input and an output, and would be lost. Choose another output, or a pattern that leaves it "
          "out",
          input.string());
    }
  }
}

Path checkpoint_folder(const Path& main_output) {
  const Path anchor = anchor_of(main_output);
  return anchor.parent_path() / (short_name_of(anchor) + ".checkpoint");
}

Execution::Execution(RunOptions options, std::string label)
    : options_(std::move(options)), label_(std::move(label)), console_(options_.quiet), log_(console_) {}

void Execution::compute(const MakeJob& make_job) {
  options_.threads = affordable_threads(options_.threads);
  set_thread_count(options_.threads);
  start_gpus();
  for (const std::string& warning : options_.warnings) log_.warn(warning);
  job_ = make_job();
  check_outputs(*job_, options_);
  announce(job_->outline(), job_->findings, options_, log_);
  if (job_->outline().needs_cpu) gpus_.reset();
  open_workspace();

  run(*job_, job_->store(), options_, gpus_.get(), log_);
  log_.record().findings.details = job_->findings.details;
  log_.add_peak_memory({peak_resident_bytes(), 0});
  log_.record().seconds = log_.seconds();
  if (std::ranges::count(job_->outputs, options_.page, &Output::path) > 0)
    describe_run_in(workspace().staged(options_.page), record(), options_);
}

void Execution::start_gpus() {
  if (options_.backend.kind == BackendChoice::Kind::cpu || options_.gpu_fault) return;
  if (options_.supervised) {
    gpus_ = supervised_gpus(options_, log_, [this] { return workspace().folder().string(); });
  } else {
    gpus_ = std::make_unique<InProcessGpus>(options_, ct::known_answer(), idle_sessions_, log_);
  }
}

void Execution::open_workspace() {
  const Path first = anchor_of(resolved(job_->outputs.front().path));
  const auto partial = [&](const std::string& label) {
    return first.parent_path() / fmt::format(".{}.{}", short_name_of(first), label);
  };
  folder_.emplace(options_.resume ? checkpoint_folder(first) : partial(label_));
  // Runs with and without --resume work in different folders, and must still keep out of each other's way.
  if (const Path other = options_.resume ? partial(usual_label) : checkpoint_folder(first); exists(other / "lock"))
    ClaimedFolder(other).keep(!options_.resume);

  job_->work_in(workspace());
  const RangeSet resumed =
      options_.resume ? checkpoint_.emplace(workspace(), *job_, options_.settings).load(log_) : RangeSet();
  folder_->keep(resumed.count() > 0);
  if (resumed.count() == 0) {
    folder_->empty();
    check_space();
  } else {
    log_.note(fmt::format("Resuming with {:.0f}% done",
                          100.0 * static_cast<double>(resumed.count()) / static_cast<double>(job_->outline().units)));
  }
  // The warnings so far come again in every run, or concern only this one.
  const size_t first_warning = record().findings.warnings.size();
  if (checkpoint_) {
    for (const std::string& warning : checkpoint_->earlier_warnings()) log_.warn(warning);
  }
  log_.begin(job_->outline().units, resumed, [this, first_warning](const RangeSet& finished) {
    job_->completed(finished);
    if (!checkpoint_ || since_checkpoint_.seconds() < std::max(options_.checkpoint_interval, pause_seconds_)) return;
    const Stopwatch saving;
    folder_->confirm();
    folder_->keep(true);
    checkpoint_->save(finished, std::span(record().findings.warnings).subspan(first_warning));
    // Each lists all the pieces so far, so a run of very many would spend its time on that.
    constexpr int unspaced_checkpoints = 64, seconds_for_each_saving = 20;
    if (++checkpoints_ >= unspaced_checkpoints) pause_seconds_ = seconds_for_each_saving * saving.seconds();
    since_checkpoint_ = {};
  });
}

void Execution::check_space() {
  const DiskNeed need = job_->whole_disk();
  const std::optional<int64_t> free = free_bytes(workspace().folder());
  if (!free || need.most <= *free) return;
  const auto shortage = [&](const char* needs, int64_t bytes) {
    return fmt::format(
        "{}: with its working files it {} {}, and the disk has {} free. Free some space, or write to another disk",
        job_->outputs.front().path.string(), needs, format_bytes(bytes), format_bytes(*free));
  };
  if (need.least > *free) throw std::runtime_error("no space for " + shortage("needs", need.least));
  log_.warn("there may be no space for " + shortage("may need up to", need.most));
}

void Execution::commit() {
  const std::vector<Path> outputs = paths_of(job_->outputs);
  // Whatever needs space comes first; renaming hardly ever fails.
  const Path report = workspace().scratch("report.json");
  if (!options_.report.empty()) write_atomically(report, report_of(record(), options_, outputs));
  for (const Path& output : outputs) sync_output(workspace().staged(output));
  {
    const auto held = hold_interrupts();
    folder_->confirm();
    // The main output comes last, so that its presence means that the others are there.
    for (size_t index = outputs.size(); index-- > 0;)
      move_output_into_place(workspace().staged(outputs[index]), outputs[index]);
    if (!options_.report.empty()) move_into_place(report, options_.report);
    folder_->keep(false);
  }
  if (options_.verbose) {
    for (const auto& [stage, seconds] : record().stage_seconds)
      log_.note(fmt::format("  {:<12} {:.3f} s", stage, seconds));
    log_.note(fmt::format("  peak memory  {} on the host, {} on the GPU", format_bytes(record().peak_memory.host),
                          format_bytes(record().peak_memory.device)));
  }
  log_.note(fmt::format("Wrote {} in {:.2f} s", outputs.front().string(), log_.seconds()));
}

}  // namespace twinvox
