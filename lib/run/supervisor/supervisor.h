#pragma once

#include <deque>
#include <list>

#include "run/job.h"
#include "run/run_log.h"
#include "run/supervisor/worker_process.h"

namespace twinvox {

/// Gets as much of a job done on GPUs as they will do. Each runs in a worker process; when one fails, its finished
/// pieces stand, and the rest goes to the next plug-in or card.
class Supervisor {
 public:
  /// Starts the first workers, so that the driver starts up while the caller checks the input.
  Supervisor(const RunOptions& options, RunLog& log);

  /// `terms` is the assignment for one worker that has the host to itself.
  /// Returns the last failure if work is left that no GPU can do.
  std::optional<Fallback> run(const JobOutline& outline, const message::Assign& terms);

 private:
  struct Worker {
    std::unique_ptr<WorkerProcess> process;
    size_t plugin = 0;
    int device = best_device;
    std::string label;
    bool is_ready = false;
    std::optional<Range> assignment;
    Memory peak;
  };

  void start(int device, size_t plugin);
  /// Returns false once the worker has failed.
  bool on_message(Worker& worker, const Message& received);
  void learn_of(const message::Listed& listed, Worker& worker);
  void assign(Worker& worker, const message::Assign& terms);
  void replace(const Worker& worker, const Fault& fault);

  const RunOptions& options_;
  RunLog& log_;
  std::vector<std::filesystem::path> plugins_;
  std::list<Worker> workers_;
  std::deque<int> spare_devices_;
  bool knows_devices_ = false;
  int team_size_ = 1;
  double patience_;  // How much longer hangs at start-up may last, in all.
  std::deque<Range> unassigned_;
  int64_t granule_ = 0, units_ = 0;
  std::optional<Fallback> last_failure_;
};

}  // namespace twinvox
