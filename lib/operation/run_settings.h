#pragma once

#include <optional>
#include <vector>

#include "core/error.h"

namespace twinvox {

struct BackendChoice {
  enum class Kind { automatic, cpu, cuda };
  Kind kind = Kind::automatic;
  std::vector<int> devices;  ///< The cards that share the work. With none, the best usable one does it.
  bool all_devices = false;
};

inline constexpr double default_gpu_timeout = 20;

/// Where to run an operation, and within what. None of it changes the result by more than rounding.
struct RunSettings {
  BackendChoice backend;
  int threads = 1;
  std::optional<std::int64_t> memory, gpu_memory;
  double gpu_timeout = default_gpu_timeout;  ///< Seconds of silence after which a GPU counts as hung.
  bool resume = false;                       ///< Whether the store outlasts the run.
  /// With `resume`: if not zero, the pieces are those of a plain run, and checkpoints at least these seconds apart.
  double checkpoint_interval = 0;
  std::optional<Fault> gpu_fault;  ///< Why no GPU will work, if that is known already.
};

}  // namespace twinvox
