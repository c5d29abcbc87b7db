#pragma once

#include <future>

#include "operation/fallback.h"
#include "operation/runner.h"

namespace twinvox {

/// One card at a time in the caller's own process: for the library, and for debuggers and profilers. Errors fall back
/// as they do in a worker; a crash or a hang in the driver ends the process.
class InProcessGpus final : public Gpus {
 public:
  /// Starts the driver on another thread.
  InProcessGpus(const RunSettings& settings, std::filesystem::path plugin_folder, Probe known_answer, RunLog& log);

  std::optional<Fallback> compute(Operation& operation, Store& store, const GpuBudget& budget) override;

 private:
  void start(const Attempt& attempt);

  std::filesystem::path plugin_folder_;
  std::vector<std::filesystem::path> plugins_;
  FallbackPolicy policy_;
  Probe known_answer_;
  RunLog& log_;
  Attempt attempt_;
  std::string label_;
  std::future<std::unique_ptr<GpuSession>> starting_;  // Last, since its thread uses the others.
};

}  // namespace twinvox
