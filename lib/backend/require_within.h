#pragma once

#include "backend/backend.h"
#include "core/error.h"
#include "core/text.h"

namespace twinvox {

/// Throws unless the smallest piece of a job, which `piece` names, fits the limits.
inline void require_within(const Limits& limits, const Memory& needed, const char* piece) {
  if (needed.device > limits.memory.device) {
    throw BackendError({FaultKind::out_of_memory, "planning",
                        fmt::format("the GPU has too little memory: {} need {}, and {} is available", piece,
                                    format_bytes(needed.device), format_bytes(limits.memory.device)),
                        "Raise --gpu-memory, or stop other programs on the card"});
  }
  if (needed.host <= limits.memory.host) return;
  const std::string cause = fmt::format("too little host memory: {} need {}, and {} is available", piece,
                                        format_bytes(needed.host), format_bytes(limits.memory.host));
  const char* remedy = "Raise --memory, or check the sizes";
  if (needed.device > 0) throw BackendError({FaultKind::out_of_memory, "planning", cause, remedy});
  throw InputError("{}. {}", cause, remedy);
}

}  // namespace twinvox
