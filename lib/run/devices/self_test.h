#pragma once

#include <functional>
#include <string>
#include <vector>

#include "backend/backend.h"

namespace twinvox {

/// A small, fixed problem for one backend operation.
struct Probe {
  std::string operation;
  double tolerance = 0;  ///< Relative L2 difference from the CPU's answer.
  std::function<std::vector<float>(Backend&)> compute;
};

struct ProbeResult {
  std::string operation;
  double difference = 0;
  double tolerance = 0;

  bool passed() const { return difference <= tolerance; }
};

/// Compares every operation of a backend with the CPU's.
std::vector<ProbeResult> self_test(Backend& backend);

/// Reconstructs a tiny scan in milliseconds; throws a BackendError unless the answer is the CPU's.
void check_known_answer(Backend& backend);

}  // namespace twinvox
