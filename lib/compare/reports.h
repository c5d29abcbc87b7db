#pragma once

#include <span>

#include "compare/comparison.h"

namespace twinvox {

/// The outcome of running a job on both backends.
struct Verification {
  std::string device;
  double cpu_seconds = 0, gpu_seconds = 0;
  std::vector<Comparison> outputs;

  bool passed() const;
};

std::string text_of(const Comparison& comparison);
std::string text_of(const Verification& verification);

std::string json_of(const Comparison& comparison);
std::string json_of(const Verification& verification);

/// One test case for each comparison.
std::string junit_of(const std::string& suite, std::span<const Comparison> comparisons);

}  // namespace twinvox
