#pragma once

#include <twinvox/run.h>

#include <functional>

#include "backend/backend.h"
#include "core/findings.h"
#include "core/monitor.h"

namespace twinvox::v1 {

/// A computation on the caller's arrays. As for a Job, units that the monitor has heard of are not computed again.
struct Work {
  std::int64_t units = 1;
  Findings findings;
  std::function<void(twinvox::Backend&, Range units, const Limits&, Monitor&)> compute;
};

/// Calls `prepare` to check the input, and then does its work where the options say. Throws the public errors.
Report call(const RunOptions& options, const std::function<Work()>& prepare);

}  // namespace twinvox::v1
