#pragma once

#include "core/page_buffer.h"
#include "cuda/resources.h"

namespace twinvox::cuda {

/// Host memory through which one copy at a time passes. It is pinned if the system allows, and works if not.
class Staging : NonCopyable {
 public:
  Staging(const Device& device, std::int64_t floats)
      : copied(device, cudaEventDisableTiming),
        pages_(floats),
        pinned_(cudaHostRegister(pages_.data(), pages_.bytes(), cudaHostRegisterDefault) == cudaSuccess) {
    if (!pinned_) cudaGetLastError();
  }
  ~Staging() {
    if (pinned_) cudaHostUnregister(pages_.data());
  }

  float* data() const { return pages_.data(); }

  Event copied;

 private:
  PageBuffer pages_;
  bool pinned_;
};

}  // namespace twinvox::cuda
