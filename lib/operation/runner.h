#pragma once

#include <future>

#include "operation/fallback.h"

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
class InProcessGpus final : public Gpus {
 public:
  /// Starts the driver on another thread. Sessions come from `idle`, and return there unless they fail.
  InProcessGpus(const RunSettings& settings, Probe known_answer, IdleSessions& idle, RunLog& log);

  std::optional<Fallback> compute(Operation& operation, Store& store, const GpuBudget& budget) override;
  /// In place of that: the first session that starts. Throws a BackendError if none does.
  std::unique_ptr<GpuSession> take_session();

 private:
  /// Calls `use` on one session after another, until it ends without a BackendError. Returns the last failure if not.
  std::optional<Fallback> with_session(const std::function<void(std::unique_ptr<GpuSession>)>& use);
  void start(const Attempt& attempt);

  std::vector<std::filesystem::path> plugins_ = find_plugins();
  FallbackPolicy policy_;
  Probe known_answer_;
  IdleSessions& idle_;
  RunLog& log_;
  Attempt attempt_;
  std::string label_;
  std::future<std::unique_ptr<GpuSession>> starting_;  // Last, since its thread uses the others.
};

/// Passes on what an operation's constructor found. Throws a BackendError if it cannot use the GPU that is demanded.
void announce(const Outline& outline, const Findings& findings, const RunSettings& settings, RunLog& log);

/// Prepares the operation, computes what the log lacks on the GPUs and the rest on the CPU, and finishes it. `gpus` may
/// be null if the settings or the operation rule them out. A BackendError means that a demanded GPU was unusable.
void run(Operation& operation, Store& store, const RunSettings& settings, Gpus* gpus, RunLog& log);

}  // namespace twinvox
