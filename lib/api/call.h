#pragma once

#include <twinvox/run.h>

#include <functional>

#include "operation/operation.h"

namespace twinvox::v1 {

/// Has `make` build an operation on the caller's arrays, and runs it where the options say. Throws the public errors.
Report call(const RunOptions& options, const std::function<Operation&(Findings&)>& make);

}  // namespace twinvox::v1
