#pragma once

#include <cstdint>

namespace twinvox {

/// Zeroed floats on pages of their own: huge ones where the system allows, which are quicker to touch and to pin.
class PageBuffer {
 public:
  explicit PageBuffer(std::int64_t floats);
  PageBuffer(const PageBuffer&) = delete;
  PageBuffer& operator=(const PageBuffer&) = delete;
  ~PageBuffer();

  float* data() const { return data_; }
  std::int64_t bytes() const { return bytes_; }

 private:
  std::int64_t bytes_;
  float* data_;
};

}  // namespace twinvox
