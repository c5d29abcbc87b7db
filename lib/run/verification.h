#pragma once

#include "compare/reports.h"
#include "run/execution.h"

namespace twinvox {

/// Two runs of one job, whatever backend the options name, and without checkpoints.
struct BothBackends {
  explicit BothBackends(const RunOptions& options);

  /// Once both have computed.
  Verification compare();

  Execution gpu, cpu;
};

/// While the outputs are still staged.
std::string verification_page(BothBackends& runs, const Verification& verification,
                              const std::vector<std::string>& command_line);

}  // namespace twinvox
