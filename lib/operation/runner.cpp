#include "operation/runner.h"

#include "backend/require_within.h"
#include "core/text.h"
#include "operation/host.h"

namespace twinvox {
namespace {

int64_t host_limit(const RunSettings& settings) {
  // Other programs, and the cache of the files, need room too.
  const int64_t available = resident_bytes() + available_memory() / 10 * (settings.memory ? 10 : 8);
  return std::min(available, settings.memory.value_or(available));
}

bool wants_small_pieces(const RunSettings& settings) { return settings.resume && settings.checkpoint_interval == 0; }

void compute_on_gpus(Operation& operation, Store& store, const RunSettings& settings, Gpus* gpus, RunLog& log) {
  const GpuBudget budget{.host_bytes = host_limit(settings),
                         .gpu_bytes = settings.gpu_memory.value_or(0),
                         .frequent_checkpoints = wants_small_pieces(settings)};
  std::optional<Fallback> failure =
      settings.gpu_fault ? Fallback{*settings.gpu_fault} : gpus->compute(operation, store, budget);
  if (!failure) return;
  if (settings.backend.kind != BackendChoice::Kind::cuda) return log.fell_back(*failure);
  if (!failure->device.empty()) failure->fault.cause = fmt::format("on {}, {}", failure->device, failure->fault.cause);
  throw BackendError(failure->fault);
}

}  // namespace

void announce(const Outline& outline, const Findings& findings, const RunSettings& settings, RunLog& log) {
  if (const auto& reason = outline.needs_cpu; reason && settings.backend.kind != BackendChoice::Kind::cpu) {
    if (settings.backend.kind == BackendChoice::Kind::cuda) throw BackendError(*reason);
    log.warn(fmt::format("{}. {}", reason->cause, reason->remedy));
  }
  for (const std::string& note : findings.notes) log.note(note);
  for (const std::string& warning : findings.warnings) log.warn(warning);
  if (settings.memory && *settings.memory < resident_bytes() / 3 * 4) {
    log.warn(fmt::format("--memory is too low to cover the program's own {} as well as buffers, and will be exceeded",
                         format_bytes(resident_bytes())));
  }
}

void run(Operation& operation, Store& store, const RunSettings& settings, Gpus* gpus, RunLog& log) {
  const Outline& outline = operation.outline();
  const std::unique_ptr<Backend> host = host_backend();
  const auto on_cpu = [&] {
    const Limits limits{{host_buffer_budget(host_limit(settings)), 0}, wants_small_pieces(settings), settings.resume};
    return Context{*host, limits, log, store};
  };

  const Context preparing = on_cpu();
  require_within(preparing.limits, {outline.least_host_bytes, 0}, outline.held_in_memory);
  operation.prepare(preparing);
  log.add_seconds("prepare", log.seconds());

  if (settings.backend.kind != BackendChoice::Kind::cpu && !outline.needs_cpu)
    compute_on_gpus(operation, store, settings, gpus, log);
  if (const std::vector<Range> unfinished = log.unfinished(); !unfinished.empty()) {
    log.work_on({"cpu", fmt::format("{}, {}, {}", processor_name(), cpu::vector_instructions(),
                                    counted(settings.threads, "thread"))});
    const Context computing = on_cpu();
    for (const Range units : unfinished) operation.compute(units, computing);
  }
  operation.finish(preparing);
}

}  // namespace twinvox
