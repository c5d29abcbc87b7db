#pragma once

#include <deque>
#include <list>

#include "operation/fallback.h"
#include "operation/runner.h"
#include "run/options.h"
#include "run/supervisor/worker_process.h"

namespace twinvox {

/// Gets as much of a job done on GPUs as they will do. Each runs in a worker process; when one fails, its finished
/// pieces stand, and the rest goes to the next plug-in or card.
class Supervisor final : public Gpus {
 public:
  /// Starts the first workers. They build their own copy of the operation, and are told the folder of the `workspace`.
  Supervisor(const RunOptions& options, RunLog& log, std::function<std::string()> workspace);

  std::optional<Fallback> compute(Operation& operation, Store& store, const GpuBudget& budget) override;

 private:
  struct Worker {
    std::unique_ptr<WorkerProcess> process;
    Attempt attempt;
    std::string label;
    bool is_ready = false;
    std::optional<Range> assignment;
    Memory peak;
  };

  void start(const Attempt& attempt);
  /// Returns false once the worker has failed.
  bool on_message(Worker& worker, const Message& received);
  void assign(Worker& worker, GpuBudget budget);
  void replace(const Worker& worker, const Fault& fault);

  const RunOptions& options_;
  RunLog& log_;
  std::function<std::string()> workspace_;
  std::vector<std::filesystem::path> plugins_;
  FallbackPolicy policy_;
  std::list<Worker> workers_;
  std::deque<Range> unassigned_;
  int64_t granule_ = 0, units_ = 0;
  std::optional<Fallback> last_failure_;
};

}  // namespace twinvox
