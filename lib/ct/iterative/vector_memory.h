#pragma once

#include "operation/operation.h"

namespace twinvox::ct {

/// Zeros for all the vectors of a solver: in memory if they fit there, and otherwise on the disk.
class VectorMemory {
 public:
  /// The projector would like `projector_bytes` besides, but makes do with less. `what` names it all for a message.
  VectorMemory(int64_t floats, int64_t projector_bytes, const Context& context, const char* what);

  bool is_on_disk() const { return is_on_disk_; }
  /// The run's limits, less the memory that the vectors take.
  const Limits& limits_left() const { return left_; }
  /// The next so many floats.
  std::span<float> take(int64_t count) { return {std::exchange(next_, next_ + count), static_cast<size_t>(count)}; }

 private:
  Limits left_;
  bool is_on_disk_;
  std::shared_ptr<float> floats_;
  float* next_;
};

}  // namespace twinvox::ct
