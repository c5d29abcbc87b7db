#pragma once

#include <memory>
#include <span>

#include "core/page_buffer.h"
#include "numerics/conversions.h"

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

}  // namespace twinvox::registration
