#pragma once

#include <twinvox/run.h>

#include <cstdio>
#include <string>

namespace tv = twinvox::v1;

inline void print(const tv::Report& report) {
  for (const tv::Fallback& fallback : report.fallbacks()) std::printf("Fallback: %s\n", fallback.reason.c_str());
  for (const std::string& warning : report.warnings()) std::printf("Warning: %s\n", warning.c_str());
  std::printf("Computed on %s (%s)\n", report.backend() == tv::Backend::cuda ? "the GPU" : "the CPU",
              report.device().c_str());
}

/// Runs an example on the backend that its argument names. The example returns whether its result is right.
inline int run_example(int argc, char** argv, bool (*example)(const tv::RunOptions&)) {
  const std::string name = argc > 1 ? argv[1] : "auto";
  if (name != "auto" && name != "cpu" && name != "cuda") {
    std::fprintf(stderr, "Usage: %s [auto|cpu|cuda]\n", argv[0]);
    return 2;
  }
  const tv::Backend backend = name == "cpu"    ? tv::Backend::cpu
                              : name == "cuda" ? tv::Backend::cuda
                                               : tv::Backend::automatic;
  try {
    return example(tv::RunOptions().with_backend(backend)) ? 0 : 1;
  } catch (const tv::InputError& error) {
    std::fprintf(stderr, "Bad input: %s\n", error.what());
    return 2;
  } catch (const tv::BackendError& error) {
    std::fprintf(stderr, "The GPU is unusable: %s\n", error.what());
    return 3;
  }
}
