#pragma once

#include <functional>
#include <memory>

#include "io/job/job.h"

namespace twinvox {

using MakeJob = std::function<std::unique_ptr<Job>()>;

/// The first argument of a worker's command line; that of its job follows.
inline constexpr const char* worker_argument = "--worker";
inline constexpr int worker_descriptor = 3;

/// The life of a worker process: opens a card, and computes what its supervisor assigns until that hangs up.
[[noreturn]] void serve_as_worker(const MakeJob& make_job);

}  // namespace twinvox
