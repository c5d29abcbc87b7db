#pragma once

#include <optional>
#include <span>

#include "backend/backend.h"
#include "core/error.h"
#include "core/findings.h"
#include "core/monitor.h"
#include "cpu/backend.h"
#include "operation/sink.h"
#include "operation/source.h"
#include "operation/store.h"

namespace twinvox {

/// What a runner must know of an operation before it starts.
struct Outline {
  int64_t units = 1;  ///< Slices, views or iterations: what progress and checkpoints count.
  /// Several GPUs share the units in multiples of this. Zero means that each unit needs the one before it.
  int64_t share_granule = 0;
  /// Whether several GPUs can share each unit from one process, as the Context's partners. Needs a granule of zero.
  bool takes_partners = false;
  std::optional<Fault> needs_cpu;  ///< Why, if a setting asks for something that only the CPU computes.
  bool reads_sources = true;       ///< False if it only needs their headers.
  /// With less host memory the operation is refused. The text says what must fit, as in "the volumes".
  int64_t least_host_bytes = 0;
  const char* held_in_memory = "";
};

/// The CPU, for work that must give the same bits whichever backend runs the rest, or leave a GPU's memory alone.
inline std::unique_ptr<Backend> host_backend() { return cpu::make_backend(); }

/// What a runner lends an operation for one call.
struct Context {
  Backend& backend;
  Limits limits;
  Monitor& monitor;
  Store& store;
  std::span<const Partner> partners{};  ///< The cards besides `backend`. Use them through on_each_card().
};

/// A computation from Sources to Sinks. Every front end runs the same ones, so each owns its checks and its warnings.
///
/// A constructor takes settings, sources, sinks and the Findings that it adds to; all but the settings must last until
/// the run ends. It reads no samples, and throws an InputError for what is wrong. The program builds a copy in each GPU
/// worker, and the copies share nothing but their sinks and the Store.
class Operation {
 public:
  Operation() = default;
  Operation(const Operation&) = delete;
  Operation& operator=(const Operation&) = delete;
  virtual ~Operation() = default;

  const Outline& outline() const { return outline_; }

  /// Runs once, on the CPU, while a GPU starts up: checks the samples, and learns what all units need.
  virtual void prepare(const Context& /*context*/) {}
  /// Runs in a worker while its GPU starts up. A chance to read input early.
  virtual void preload() {}
  /// Computes the units, in pieces that fit the limits, and tells the monitor of each piece once it is in the sinks or
  /// the store. After a failure it is called again for the unfinished units, perhaps in another process and on another
  /// backend. If no piece fits the device's limit it throws a BackendError of kind out_of_memory.
  virtual void compute(Range units, const Context& context) = 0;
  /// Runs once, on the CPU, after every unit.
  virtual void finish(const Context& /*context*/) {}

  /// Before prepare(), in a run that continues an earlier one: whether the store still holds what that one finished.
  virtual bool resume(const RangeSet& /*finished*/, const Store& /*store*/) { return true; }
  /// The part of a sink that some units write, by which a resumed run checks that it is still whole.
  virtual Box written_by(Range units, const Sink& sink) const { return planes_of(sink.grid().size, units); }

 protected:
  /// For the start of compute(), since only a worker has preloaded.
  void read_input(Monitor& monitor) {
    const HostStage stage(monitor, "read");
    preload();
  }

  Outline outline_;
};

}  // namespace twinvox
