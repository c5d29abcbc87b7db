#pragma once

#include <cuda_runtime_api.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <mutex>
#include <string>

#include "backend/plugin.h"

namespace twinvox::cuda {

/// The context on one card: its stream of kernels, its memory count, and the blame for its errors.
class Device {
 public:
  explicit Device(const DeviceInfo& info);
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  ~Device();

  const DeviceInfo& info() const { return info_; }
  cudaStream_t stream() const { return stream_; }
  int shared_bytes_per_block() const { return shared_bytes_per_block_; }
  int shared_bytes_per_multiprocessor() const { return shared_bytes_per_multiprocessor_; }

  /// Makes this the calling thread's device.
  void bind() const;

  /// Throws a BackendError for a failed call. A kernel's fault surfaces in whichever call comes next, so it is
  /// blamed on the oldest launch that has not completed, and other errors on `stage`.
  void check(cudaError_t status, const char* stage) const;

  /// Follows every launch on stream(): checks it, and queues a mark that tells the host when it has completed.
  /// `stage` must be a literal.
  void launched(const char* stage);
  void synchronize(const char* stage) const;

  /// How many blocks of `work_per_block` voxel updates one launch may have and stay well inside a display watchdog.
  std::int64_t blocks_per_launch(std::int64_t work_per_block) const;

  /// Runs of floats whose starts lie `pitch` floats apart, on the host or the device.
  template <typename Float>
  struct Runs {
    Float* first;
    std::int64_t pitch;
  };
  /// Queues the copy.
  void copy_runs(Runs<const float> from, Runs<float> to, std::int64_t runs, std::int64_t run_floats,
                 cudaStream_t stream, const char* stage) const;

  void* allocate(std::int64_t bytes, const char* stage);
  void release(void* memory, std::int64_t bytes) noexcept;
  std::int64_t peak_bytes() const { return peak_bytes_; }

  /// Host memory into which a kernel's blocks write their sums, which spares a copy. Read it after synchronize().
  static constexpr int most_partial_sums = 16384;
  double* partial_sums() const { return mapped_->partial_sums; }

  std::uint64_t completed_launches() const { return mapped_->completed; }
  /// The stage of the oldest launch that has not completed, or else of the last one.
  const char* stage() const;

 private:
  /// Host memory that the GPU writes: readable after a fault.
  struct Mapped {
    volatile std::uint64_t completed;
    alignas(128) double partial_sums[most_partial_sums];
  };

  /// Has the GPU store `serial` once everything before it on the stream is complete.
  void launch_mark(std::uint64_t serial);

  /// Of the code that this card runs, such as 61 for compute_61.
  int compiled_architecture() const;

  DeviceInfo info_;
  cudaStream_t stream_ = nullptr;
  int shared_bytes_per_block_ = 0;
  int shared_bytes_per_multiprocessor_ = 0;
  std::atomic<std::int64_t> held_bytes_ = 0;
  std::atomic<std::int64_t> peak_bytes_ = 0;

  std::atomic<std::uint64_t> launches_ = 0;
  Mapped* mapped_ = nullptr;
  std::array<std::atomic<const char*>, 4096> stages_{};  // A ring, longer than the driver's queue of launches.
};

}  // namespace twinvox::cuda
