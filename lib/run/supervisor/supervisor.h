#pragma once

#include <functional>
#include <memory>

#include "io/job/job.h"
#include "operation/runner.h"
#include "run/options.h"

namespace twinvox {

using MakeJob = std::function<std::unique_ptr<Job>()>;

/// The first argument of a worker's command line; that of its job follows.
inline constexpr const char* worker_argument = "--worker";
inline constexpr int worker_descriptor = 3;

/// Starts the first workers. They build their own copy of the operation, and are told the folder of the `workspace`.
std::unique_ptr<Gpus> supervised_gpus(const RunOptions& options, RunLog& log, std::function<std::string()> workspace);

/// The life of a worker process: opens a card, and computes what its supervisor assigns until that hangs up.
[[noreturn]] void serve_as_worker(const MakeJob& make_job);

}  // namespace twinvox
