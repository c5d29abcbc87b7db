#pragma once

#include <variant>

#include "backend/plugin.h"
#include "operation/operation.h"
#include "operation/probe.h"

namespace twinvox {

/// Stands for the fastest card where an index is expected.
inline constexpr int best_device = -1;

namespace message {

/// A sign of life.
struct Pulse {
  std::string stage;
  double advanced = 0;
};

struct Loaded {
  PluginInfo plugin;
  std::string driver_version;
};

struct Listed {
  std::vector<DeviceInfo> devices;
  int chosen = 0;
};

/// The card has given the known answer.
struct Ready {
  std::int64_t free_bytes = 0;
  double seconds = 0;
};

struct Shrank {
  Fault fault;
};

}  // namespace message

/// What one session may use.
struct GpuBudget {
  std::int64_t host_bytes = 0;
  std::int64_t gpu_bytes = 0;  ///< The user's limit; 0 for none.
  int sharers = 1;             ///< The sessions on this card.
  bool frequent_checkpoints = false;
};

/// One card, opened and checked in this process, computing in pieces that fit it.
class GpuSession {
 public:
  using Event = std::variant<message::Pulse, message::Loaded, message::Listed, message::Ready, message::Shrank>;

  /// `tell` hears each step, and may be called from any thread. Throws a BackendError if the card is unusable, or its
  /// answer to the probe is not the CPU's.
  GpuSession(const std::string& plugin_file, int device, const Probe& known_answer,
             std::function<void(const Event&)> tell);

  Backend& backend() { return *backend_; }

  /// Halves the pieces whenever memory runs out, until none is left to halve.
  void compute(Operation& operation, Range units, const GpuBudget& budget, Monitor& monitor, Store& store);

 private:
  std::function<void(const Event&)> tell_;
  std::unique_ptr<Backend> backend_;
};

}  // namespace twinvox
