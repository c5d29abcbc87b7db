#pragma once

#include <future>

#include "run/gpu_session.h"
#include "run/run_log.h"

namespace twinvox {

/// A GPU in the caller's own process, for debuggers and profilers. Errors fall back as usual; a crash or a hang in
/// the driver ends the run.
class UnsupervisedGpu {
 public:
  /// Starts the driver on another thread.
  UnsupervisedGpu(const RunOptions& options, RunLog& log);

  /// Returns the failure that left work undone, if any.
  std::optional<Fallback> run(Job& job, message::Assign terms);

 private:
  RunLog& log_;
  std::string label_;
  std::future<std::unique_ptr<GpuSession>> starting_;
};

}  // namespace twinvox
