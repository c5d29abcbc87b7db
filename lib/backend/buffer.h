#pragma once

#include "backend/loops.h"

namespace twinvox {

/// An array that a backend's steps can use: on the host for the CPU, and on the device for a GPU, where it counts
/// towards peak_device_bytes(). It must not outlive the backend.
template <typename T>
class Buffer {
 public:
  using Value = std::remove_const_t<T>;

  Buffer() = default;
  /// Zeros.
  Buffer(Loops& loops, std::int64_t size)
      : loops_(&loops), owned_(loops.allocate(size * std::int64_t{sizeof(T)})), data_(static_cast<T*>(owned_.get())) {}
  Buffer(Buffer&&) noexcept = default;
  Buffer& operator=(Buffer&&) noexcept = default;

  /// The values themselves on the host, so they must outlive it, and a copy on a device. Null if there are none.
  /// After steps have changed the buffer, download(values) brings them up to date on either backend.
  static Buffer mirror(Loops& loops, std::span<T> values) {
    if (values.empty()) return {};
    if (loops.is_on_host()) return Buffer(&loops, values.data());
    Buffer copy(loops, std::ssize(values));
    loops.upload(std::as_bytes(values), copy.owned_.get());
    return copy;
  }

  /// The same for values that steps will overwrite, so that nothing is copied in.
  static Buffer for_result(Loops& loops, std::span<T> values) {
    return loops.is_on_host() ? Buffer(&loops, values.data()) : Buffer(loops, std::ssize(values));
  }

  /// For steps. Only they may follow it.
  T* data() const { return data_; }

  /// Copies the values in, from element `first` on. They are free again on return.
  void upload(std::span<const Value> values, std::int64_t first = 0) {
    if (!values.empty() && values.data() != data_ + first) loops_->upload(std::as_bytes(values), data_ + first);
  }
  /// Waits for the steps so far, and copies out the elements from `first` on.
  void download(std::span<Value> values, std::int64_t first = 0) const {
    if (!values.empty() && values.data() != data_ + first)
      loops_->download(data_ + first, std::as_writable_bytes(values));
  }

 private:
  Buffer(Loops* loops, T* borrowed) : loops_(loops), data_(borrowed) {}

  Loops* loops_ = nullptr;
  std::shared_ptr<void> owned_;
  T* data_ = nullptr;
};

}  // namespace twinvox
