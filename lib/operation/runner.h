#pragma once

#include <filesystem>

#include "operation/gpu_session.h"
#include "operation/run_log.h"
#include "operation/run_settings.h"

namespace twinvox {

/// The cards of a run, in this process or in workers. They start up while the input is checked.
class Gpus {
 public:
  virtual ~Gpus() = default;

  /// Computes as much of what the log lacks as the cards will. Returns the last failure if work is left.
  virtual std::optional<Fallback> compute(Operation& operation, Store& store, const GpuBudget& budget) = 0;
};

/// One card at a time in the caller's own process: for the library, and for debuggers and profilers. Errors fall back
/// as they do in a worker; a crash or a hang in the driver ends the process.
std::unique_ptr<Gpus> in_process_gpus(const RunSettings& settings, std::filesystem::path plugin_folder,
                                      Probe known_answer, RunLog& log);

/// Passes on what an operation's constructor found. Throws a BackendError if it cannot use the GPU that is demanded.
void announce(const Outline& outline, const Findings& findings, const RunSettings& settings, RunLog& log);

/// Prepares the operation, computes what the log lacks on the GPUs and the rest on the CPU, and finishes it. `gpus` may
/// be null if the settings or the operation rule them out. A BackendError means that a demanded GPU was unusable.
void run(Operation& operation, Store& store, const RunSettings& settings, Gpus* gpus, RunLog& log);

}  // namespace twinvox
