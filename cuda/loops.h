#pragma once

#include "backend/loops.h"
#include "cuda/device.h"

namespace twinvox::cuda {

/// Holds nothing but the stage on which faults are blamed, which must be a literal.
class CudaLoops final : public Loops {
 public:
  CudaLoops(Device& device, const char* stage) : device_(device), stage_(stage) {}
  void set_stage(const char* stage) { stage_ = stage; }

  std::vector<double> dots(const float* rows, int64_t row_count, const float* vector, int64_t length) override;
  void map_axis(const float* in, Int3 size, int volumes, int axis, BandView band, bool adds, float* out) override;
  void prefilter(const float* in, Int3 size, const std::array<Taps, 3>& filters, int periodic_axis, float* scratch,
                 float* out) override;
  void run(const Extent& extent, const AnyStep& any, std::span<double> totals) override;
  bool is_on_host() const override { return false; }
  std::shared_ptr<void> allocate(int64_t bytes) override;
  void upload(std::span<const std::byte> from, void* to) override;
  void download(const void* from, std::span<std::byte> to) override;

 private:
  /// Adds up what each block of the last launch left for each total.
  void gather(int blocks, std::span<double> totals);

  Device& device_;
  const char* stage_;
};

}  // namespace twinvox::cuda
