#pragma once

#include <memory>
#include <span>

#include "core/grid.h"
#include "core/page_buffer.h"
#include "maths/centred_grid.h"

namespace twinvox::registration {

/// A PageBuffer that copies share, or none.
class Samples {
 public:
  Samples() = default;
  explicit Samples(int64_t count) : pages_(std::make_shared<PageBuffer>(count)) {}

  bool empty() const { return !pages_; }
  float* data() const { return empty() ? nullptr : pages_->data(); }
  std::span<float> all() const { return {data(), empty() ? 0 : static_cast<size_t>(pages_->bytes()) / sizeof(float)}; }

 private:
  std::shared_ptr<PageBuffer> pages_;
};

inline Int3 as_int3(const Size3& size) {
  return {static_cast<int>(size[0]), static_cast<int>(size[1]), static_cast<int>(size[2])};
}
inline Float3 as_floats(const Vec3& v) {
  return {static_cast<float>(v.x), static_cast<float>(v.y), static_cast<float>(v.z)};
}

}  // namespace twinvox::registration
