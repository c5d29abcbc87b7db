#include "run/execution.h"

#include <set>

#include "core/parallel.h"
#include "core/text.h"
#include "cpu/backend.h"
#include "run/host.h"
#include "run/unsupervised.h"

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

void check_outputs(const JobOutline& outline, const RunOptions& options) {
  std::vector<Path> outputs = paths_of(outline.outputs);
  if (!options.report.empty()) outputs.push_back(options.report);
  outputs.insert(outputs.end(), options.callers_outputs.begin(), options.callers_outputs.end());
  std::set<Path> targets;
  for (const Path& output : outputs) {
    check_writable(output);
    if (!targets.insert(resolved(output)).second)
      throw InputError("{} is named for two outputs; give each its own name", output.string());
  }
  std::set<Path> names;  // The workspace holds them side by side.
  for (const Output& output : outline.outputs) {
    if (!names.insert(output.path.filename()).second)
      throw InputError("two outputs are called {}; give each its own name", output.path.filename().string());
  }
  if (std::ranges::none_of(outputs, [](const Path& output) { return std::filesystem::exists(output); })) return;
  std::vector<Path> inputs = outline.inputs;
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
  return main_output.parent_path() / (short_name_of(main_output) + ".checkpoint");
}

Execution::Execution(RunOptions options, std::string label)
    : options_(std::move(options)), label_(std::move(label)), log_(options_.quiet) {}

void Execution::compute(const MakeJob& make_job) {
  options_.threads = affordable_threads(options_.threads);
  set_thread_count(options_.threads);
  std::optional<UnsupervisedGpu> own_gpu;
  bool wants_gpu = options_.backend.kind != BackendChoice::Kind::cpu;
  if (wants_gpu && !options_.gpu_fault) {
    options_.supervised ? void(supervisor_.emplace(options_, log_)) : void(own_gpu.emplace(options_, log_));
  }
  for (const std::string& warning : options_.warnings) log_.warn(warning);
  job_ = make_job();
  check_outputs(outline(), options_);
  if (const std::optional<Fault>& reason = outline().needs_cpu; reason && wants_gpu) {
    if (options_.backend.kind == BackendChoice::Kind::cuda) throw BackendError(*reason);
    log_.warn(fmt::format("{}. {}", reason->cause, reason->remedy));
    wants_gpu = false;
    supervisor_.reset();
    own_gpu.reset();
  }
  const Findings& findings = outline().findings;
  for (const std::string& note : findings.notes) log_.note(note);
  for (const std::string& warning : findings.warnings) log_.warn(warning);
  if (options_.memory && *options_.memory < resident_bytes() / 3 * 4) {
    log_.warn(fmt::format("--memory is too low to cover the program's own {} as well as buffers, and will be exceeded",
                          format_bytes(resident_bytes())));
  }
  open_workspace();
  job_->prepare(workspace(), {{host_buffer_budget(host_limit()), 0}, wants_small_pieces()}, log_);
  throw_late_write_error();
  log_.record().findings.details = findings.details;
  log_.add_seconds("prepare", clock_.seconds());

  const message::Assign terms{.workspace = workspace().folder().string(),
                              .host_bytes = left_for_buffers(host_limit(), supervisor_ ? peak_resident_bytes() : 0),
                              .gpu_bytes = options_.gpu_memory.value_or(0),
                              .frequent_checkpoints = wants_small_pieces()};
  const std::optional<Fallback> failure = supervisor_ ? supervisor_->run(outline(), terms)
                                          : own_gpu   ? own_gpu->run(*job_, terms)
                                          : wants_gpu ? std::optional(Fallback{*options_.gpu_fault})
                                                      : std::nullopt;
  if (failure && options_.backend.kind == BackendChoice::Kind::cuda) {
    Fault fault = failure->fault;
    if (!failure->device.empty()) fault.cause = fmt::format("on {}, {}", failure->device, fault.cause);
    throw BackendError(fault);
  }
  if (failure) log_.fell_back(*failure);
  compute_on_cpu();
  job_->finish(workspace(), log_);
  throw_late_write_error();
  log_.add_peak_memory({peak_resident_bytes(), 0});
  log_.record().seconds = clock_.seconds();
  if (std::ranges::count(outline().outputs, options_.page, &Output::path) > 0)
    describe_run_in(workspace().staged(options_.page), record(), options_);
}

void Execution::open_workspace() {
  const Path first = resolved(outline().outputs.front().path);
  const auto partial = [&](const std::string& label) {
    return first.parent_path() / fmt::format(".{}.{}", short_name_of(first), label);
  };
  folder_.emplace(options_.resume ? checkpoint_folder(first) : partial(label_));
  // Runs with and without --resume work in different folders, and must still keep out of each other's way.
  if (const Path other = options_.resume ? partial(usual_label) : checkpoint_folder(first); exists(other / "lock"))
    ClaimedFolder(other).keep(!options_.resume);

  const RangeSet resumed =
      options_.resume ? checkpoint_.emplace(workspace(), *job_, options_.settings).load(log_) : RangeSet();
  folder_->keep(resumed.count() > 0);
  if (resumed.count() == 0) {
    folder_->empty();
    check_space();
  } else {
    log_.note(fmt::format("Resuming with {:.0f}% done",
                          100.0 * static_cast<double>(resumed.count()) / static_cast<double>(outline().units)));
  }
  // The warnings so far come again in every run, or concern only this one.
  const size_t first_warning = record().findings.warnings.size();
  if (checkpoint_) {
    for (const std::string& warning : checkpoint_->earlier_warnings()) log_.warn(warning);
  }
  log_.begin(outline().units, resumed, [this, first_warning](const RangeSet& finished) {
    if (!checkpoint_ || since_checkpoint_.seconds() < options_.checkpoint_interval) return;
    folder_->confirm();
    folder_->keep(true);
    checkpoint_->save(finished, std::span(record().findings.warnings).subspan(first_warning));
    since_checkpoint_ = {};
  });
}

void Execution::check_space() {
  const DiskNeed& need = outline().disk;
  const std::optional<int64_t> free = free_bytes(workspace().folder());
  if (!free || need.most <= *free) return;
  const auto shortage = [&](const char* needs, int64_t bytes) {
    return fmt::format(
        "{}: with its working files it {} {}, and the disk has {} free. Free some space, or write to another disk",
        outline().outputs.front().path.string(), needs, format_bytes(bytes), format_bytes(*free));
  };
  if (need.least > *free) throw std::runtime_error("no space for " + shortage("needs", need.least));
  log_.warn("there may be no space for " + shortage("may need up to", need.most));
}

int64_t Execution::host_limit() const {
  // Other programs, and the cache of the files, need room too.
  const int64_t available = resident_bytes() + available_memory() / 10 * (options_.memory ? 10 : 8);
  return std::min(available, options_.memory.value_or(available));
}

void Execution::compute_on_cpu() {
  const std::vector<Range> unfinished = log_.unfinished();
  if (unfinished.empty()) return;
  log_.work_on({"cpu", fmt::format("{}, {}, {} thread{}", processor_name(), cpu::vector_instructions(),
                                   options_.threads, options_.threads == 1 ? "" : "s")});
  const std::unique_ptr<Backend> backend = cpu::make_backend();
  const Limits limits{{host_buffer_budget(host_limit()), 0}, wants_small_pieces(), options_.resume};
  for (const Range units : unfinished) job_->compute(*backend, units, workspace(), limits, log_);
}

void Execution::commit() {
  const std::vector<Path> outputs = paths_of(outline().outputs);
  // Whatever needs space comes first; renaming hardly ever fails.
  const Path report = workspace().scratch("report.json");
  if (!options_.report.empty()) write_atomically(report, report_of(record(), options_, outputs));
  for (const Path& output : outputs) sync_if_present(workspace().staged(output));
  {
    const auto held = hold_interrupts();
    folder_->confirm();
    // The main output comes last, so that its presence means that the others are there.
    for (size_t index = outputs.size(); index-- > 0;)
      move_into_place(workspace().staged(outputs[index]), outputs[index]);
    if (!options_.report.empty()) move_into_place(report, options_.report);
    folder_->keep(false);
  }
  if (options_.verbose) {
    for (const auto& [stage, seconds] : record().stage_seconds)
      log_.note(fmt::format("  {:<12} {:.3f} s", stage, seconds));
    log_.note(fmt::format("  peak memory  {} on the host, {} on the GPU", format_bytes(record().peak_memory.host),
                          format_bytes(record().peak_memory.device)));
  }
  log_.note(fmt::format("Wrote {} in {:.2f} s", outputs.front().string(), clock_.seconds()));
}

}  // namespace twinvox
