#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

// What every computation shares: where it runs, what it reports, and how it fails.
//
// Programs that are built against these headers keep compiling and running with every later release. Plain structs
// never change. Classes hide their members, and only gain functions.

#define TWINVOX_EXPORT __attribute__((visibility("default")))

namespace twinvox::v1 {

/// The release of the library, such as "0.1.0".
TWINVOX_EXPORT const char* version();

/// An argument is wrong. The message names the cause and the remedy.
class TWINVOX_EXPORT InputError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Backend::cuda was demanded, and the GPU is unusable or failed.
class TWINVOX_EXPORT BackendError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

enum class Backend {
  automatic,  ///< Prefers a GPU, and finishes on the CPU if it must.
  cpu,        ///< Never touches a driver.
  cuda,       ///< Insists on a GPU.
};

/// Reaches the hidden members; it is defined only inside the library.
struct Hidden;

/// None of these changes a result by more than rounding. Each function returns a changed copy.
class TWINVOX_EXPORT RunOptions {
 public:
  /// The default is Backend::automatic.
  [[nodiscard]] RunOptions with_backend(Backend backend) const;
  /// The card, as 'twinvox devices' numbers them. The default is the fastest.
  [[nodiscard]] RunOptions with_device(int index) const;
  /// The default is OMP_NUM_THREADS, or all that affinity and cgroups allow.
  [[nodiscard]] RunOptions with_threads(int count) const;
  /// A limit on the card's memory, the driver's own share included. The default is what is free.
  [[nodiscard]] RunOptions with_gpu_memory(std::int64_t bytes) const;
  /// A limit on the memory of the whole process. The default is what it holds, and 80% of what is available.
  [[nodiscard]] RunOptions with_memory(std::int64_t bytes) const;
  /// The calling thread passes it the share that is done: every 50 ms, and 1 at the end. If it throws, the work stops,
  /// and the call throws the same.
  [[nodiscard]] RunOptions with_progress(std::function<void(double)> progress) const;
  /// Keeps finished work in this folder, from which a later call with the same arguments continues.
  [[nodiscard]] RunOptions with_checkpoints(const std::string& folder) const;
  /// The cudaStream_t on which arrays on a GPU are being written; the default is the legacy default stream. A call
  /// returns once its result is complete. But without `waits`, a Projector only makes the stream wait for that.
  [[nodiscard]] RunOptions with_stream(void* stream, bool waits = true) const;

 private:
  friend Hidden;
  struct Values;
  std::shared_ptr<const Values> values_;
};

/// A setback on the GPU.
struct Fallback {
  std::string kind;    ///< As in the program's report: "no_driver", "out_of_memory", ...
  std::string action;  ///< What was done about it: "smaller_pieces", "other_plugin", "other_gpu" or "cpu".
  std::string reason;  ///< One line with the cause and the remedy.
};

/// What happened in a call. The library prints nothing.
class TWINVOX_EXPORT Report {
 public:
  /// Where the work was finished: Backend::cpu or Backend::cuda.
  Backend backend() const;
  /// The name of that processor or card.
  std::string device() const;
  std::vector<Fallback> fallbacks() const;
  /// Doubts about the result, which a user should see.
  std::vector<std::string> warnings() const;
  /// A line for each fallback that a user should see too. A machine that simply has no GPU gives none.
  std::vector<std::string> fallback_warnings() const;
  /// The lines that the program would print about what it found and chose.
  std::vector<std::string> notes() const;
  /// The numbers among the details of the program's report, by their names there.
  std::map<std::string, double> figures() const;

 private:
  friend Hidden;
  struct Values;
  std::shared_ptr<const Values> values_;
};

}  // namespace twinvox::v1
