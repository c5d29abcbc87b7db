#pragma once

#include <cstdint>

namespace twinvox {

/// A GPU's access to arrays that the library's caller keeps on it, and to the streams on which it works on them.
class CallerMemory {
 public:
  virtual ~CallerMemory() = default;

  /// Whether the address lies in memory that this card's kernels can use.
  virtual bool holds(const void* address) = 0;
  /// To or from the host. Any thread may call it, and the copy is complete on return.
  virtual void copy(const void* from, void* to, std::int64_t bytes) = 0;

  /// The backend's work from now on comes after all that the stream has been given so far.
  virtual void work_after(void* stream) = 0;
  /// The other way round.
  virtual void work_before(void* stream) = 0;
  /// Waits for the backend's work so far.
  virtual void wait() = 0;
};

}  // namespace twinvox
