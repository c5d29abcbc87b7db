#pragma once

#include <functional>
#include <string>
#include <vector>

#include "backend/backend.h"

namespace twinvox {

/// A small, fixed problem for one operation of a backend. The self-test compares a GPU's answer with the CPU's.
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

ProbeResult run(const Probe& probe, Backend& backend);

/// Input for a probe, from 0 to 1: rough, but the same on every machine.
std::vector<float> pattern(std::int64_t count);

}  // namespace twinvox
