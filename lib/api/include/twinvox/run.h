#pragma once

#include <cstdint>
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

 private:
  friend Hidden;
  struct Values;
  std::shared_ptr<const Values> values_;
};

}  // namespace twinvox::v1
