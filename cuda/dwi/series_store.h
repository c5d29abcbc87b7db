#pragma once

#include <optional>

#include "core/page_buffer.h"
#include "cuda/resources.h"

namespace twinvox::cuda {

/// A whole series, on the device or else on the host. Copies with cudaMemcpyDefault reach it in both places.
class SeriesStore : NonCopyable {
 public:
  /// With `content`, which must outlive the store, it is only read.
  SeriesStore(Device& device, std::int64_t floats, bool on_device, const float* content) : device_(device) {
    const char* stage = "storing the series";
    if (on_device) {
      data_ = resident_.emplace(device, floats, stage).data();
      if (content != nullptr) resident_->upload({content, static_cast<size_t>(floats)}, stage);
      return;
    }
    data_ = content != nullptr ? const_cast<float*>(content) : pages_.emplace(floats).data();
    // Every iteration moves the series across the bus, so pinning pays. It works without, too.
    pinned_ = cudaHostRegister(data_, floats * sizeof(float), cudaHostRegisterDefault) == cudaSuccess;
    if (!pinned_) cudaGetLastError();
  }
  ~SeriesStore() {
    cudaStreamSynchronize(device_.stream());
    if (pinned_) cudaHostUnregister(data_);
  }

  float* data() const { return data_; }

 private:
  Device& device_;
  std::optional<DeviceArray<float>> resident_;
  std::optional<PageBuffer> pages_;
  float* data_ = nullptr;
  bool pinned_ = false;
};

}  // namespace twinvox::cuda
