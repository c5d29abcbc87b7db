#pragma once

#include <span>

#include "core/page_buffer.h"
#include "cuda/device.h"

// Destructors here ignore errors: after a kernel fault every CUDA call fails, and the run must go on elsewhere.

namespace twinvox::cuda {

class NonCopyable {
 public:
  NonCopyable() = default;
  NonCopyable(const NonCopyable&) = delete;
  NonCopyable& operator=(const NonCopyable&) = delete;
};

template <typename T>
class DeviceArray : NonCopyable {
 public:
  DeviceArray(Device& device, std::int64_t count, const char* stage)
      : device_(device), count_(count), data_(static_cast<T*>(device.allocate(bytes(), stage))) {}
  DeviceArray(Device& device, std::span<const T> values, const char* stage)
      : DeviceArray(device, std::ssize(values), stage) {
    upload(values, stage);
  }
  ~DeviceArray() { device_.release(data_, bytes()); }

  T* data() const { return data_; }
  std::int64_t size() const { return count_; }

  /// Queues the copy on the device's stream. `values`, which must not be pinned, is free again on return.
  void upload(std::span<const T> values, const char* stage) {
    device_.check(cudaMemcpyAsync(data_, values.data(), values.size_bytes(), cudaMemcpyHostToDevice, device_.stream()),
                  stage);
  }
  /// Waits for the device's stream.
  void download(std::span<T> values, const char* stage) const {
    device_.check(cudaMemcpyAsync(values.data(), data_, values.size_bytes(), cudaMemcpyDeviceToHost, device_.stream()),
                  stage);
    device_.synchronize(stage);
  }

 private:
  std::int64_t bytes() const { return count_ * static_cast<std::int64_t>(sizeof(T)); }

  Device& device_;
  std::int64_t count_;
  T* data_;
};

class Stream : NonCopyable {
 public:
  explicit Stream(const Device& device) {
    device.check(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking), "creating a stream");
  }
  ~Stream() { cudaStreamDestroy(stream_); }
  cudaStream_t get() const { return stream_; }

 private:
  cudaStream_t stream_ = nullptr;
};

class Event : NonCopyable {
 public:
  /// By default a waiting thread sleeps.
  explicit Event(const Device& device, unsigned flags = cudaEventBlockingSync) : device_(device) {
    device.check(cudaEventCreateWithFlags(&event_, flags), "creating an event");
  }
  ~Event() { cudaEventDestroy(event_); }

  void record(cudaStream_t stream, const char* stage) const { device_.check(cudaEventRecord(event_, stream), stage); }
  void wait(const char* stage) const { device_.check(cudaEventSynchronize(event_), stage); }
  /// Holds back what is queued on `stream` from now on until this event has happened.
  void hold(cudaStream_t stream, const char* stage) const { device_.check(cudaStreamWaitEvent(stream, event_), stage); }
  double seconds_since(const Event& earlier) const {
    float milliseconds = 0;
    device_.check(cudaEventElapsedTime(&milliseconds, earlier.event_, event_), "timing");
    return milliseconds / 1e3;
  }

 private:
  const Device& device_;
  cudaEvent_t event_ = nullptr;
};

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
