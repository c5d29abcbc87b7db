#pragma once

#include "core/range.h"
#include "cuda/resources.h"
#include "numerics/twiddles.h"

namespace twinvox::cuda {

/// Transforms of one power-of-two length, a line to a block. cuda/fft.cuh has what a kernel needs.
class LineFft {
 public:
  static int64_t device_bytes(const Device& device, int length) {
    return line_bytes(length) * long_lines(device, length) + length / 2 * int64_t{sizeof(Twiddles<float>)};
  }

  /// Faults are blamed on `stage`, which must be a literal.
  LineFft(Device& device, int length, const char* stage)
      : device_(device),
        length_(length),
        stage_(stage),
        twiddles_(device, twiddle_table<float>(length), stage),
        long_lines_(device, long_lines(device, length) * length, stage) {}

  /// Queues `work(line, block)` for each of `count` lines. All threads of a block call it, with their BlockFft.
  template <typename Work>
  void for_each_line(int64_t count, const Work& work) const;

 private:
  static int64_t line_bytes(int length) { return int64_t{sizeof(Complex<float>)} * length; }
  static int64_t long_lines(const Device& device, int length) {
    constexpr int left_for_work = 1024;
    return line_bytes(length) + left_for_work > device.shared_bytes_per_block() ? 2 * device.info().multiprocessors : 0;
  }

  Device& device_;
  int length_;
  const char* stage_;
  DeviceArray<Twiddles<float>> twiddles_;
  DeviceArray<Complex<float>> long_lines_;  ///< Room for lines that do not fit in shared memory.
};

}  // namespace twinvox::cuda
