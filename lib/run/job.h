#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "backend/backend.h"
#include "compare/tolerance.h"
#include "core/error.h"
#include "core/findings.h"
#include "core/monitor.h"
#include "io/file/disk_need.h"
#include "run/workspace.h"

namespace twinvox {

struct Output {
  std::filesystem::path path;
  /// How far the backends may differ in this file; `verify` leaves out files that have none.
  std::optional<Tolerance> tolerance;
  /// A scratch file that `verify` compares in its place, if no one limit suits the output's own numbers.
  std::string stand_in;
};

struct JobOutline {
  std::vector<std::filesystem::path> inputs;  ///< Every file that the result depends on.
  std::vector<Output> outputs;                ///< The workspace is made beside the first.
  std::int64_t units = 1;                     ///< Slices, views or iterations: what checkpoints count.
  /// Several GPUs share the units in multiples of this. Zero means that each unit needs the one before it.
  std::int64_t share_granule = 0;
  std::optional<Fault> needs_cpu;  ///< Why, if the job asks for something that only the CPU computes.
  DiskNeed disk;                   ///< In the workspace.
  Findings findings;
};

/// A computing command, from files to files.
///
/// The supervising process and each GPU worker build their own copy from the same command line, so a constructor
/// reads only headers and small tables, throws InputError for what is wrong with them, and prints nothing.
/// The copies share nothing but the workspace.
class Job {
 public:
  virtual ~Job() = default;

  virtual const JobOutline& outline() const = 0;

  /// Whether the workspace of an interrupted run still holds what `finished` claims.
  virtual bool can_resume(const Workspace& workspace, const RangeSet& finished) const = 0;

  /// A checksum of what some finished units have left in the workspace, by which a resumed run knows that it is still
  /// whole. Files with a checksum of their own need not count. A file that is missing is an InputError.
  virtual std::uint32_t checksum(const Workspace& workspace, Range units) const = 0;

  /// Runs once in the supervising process, while a GPU starts up and before any compute(): checks the bulk data
  /// and reserves the outputs. It keeps what a resumed workspace holds.
  virtual void prepare(const Workspace& workspace, const Limits& limits, Monitor& monitor) = 0;

  /// Runs in a worker while its GPU starts up, before there is a workspace. A chance to read input early.
  virtual void preload() {}

  /// Computes the units, in pieces that fit the limits, and tells the monitor of each piece once it is in the
  /// workspace. After a failure it is called again for the unfinished units, perhaps in another process and on
  /// another backend. If no piece fits the device's limit it throws a BackendError of kind out_of_memory.
  virtual void compute(Backend& backend, Range units, const Workspace& workspace, const Limits& limits,
                       Monitor& monitor) = 0;

  /// Runs once in the supervising process after every unit, and leaves each output whole at its staged path.
  virtual void finish(const Workspace& workspace, Monitor& monitor) = 0;
};

}  // namespace twinvox
