#pragma once

#include <array>
#include <optional>

#include "backend/ct_operations.h"
#include "cuda/resources.h"

namespace twinvox::cuda {

/// Does CtOperations::stream(). The host fills or drains one pinned buffer while another crosses the bus, and the card
/// works on the batch of views before or after.
class ProjectionStream {
 public:
  explicit ProjectionStream(Device& device);
  // Copies may still be on their way to buffers that are about to be freed.
  ~ProjectionStream() { cudaStreamSynchronize(copies_.get()); }

  void run(const StreamedProjection& task, DeviceProjector& projector);

 private:
  /// Holds back the kernels from now on until the input is there.
  void upload(const StreamedProjection& task, Range floats, float* target);
  void download(const StreamedProjection& task, Range floats, const float* source, const Event& computed);
  Staging& next_staging(const char* stage);

  Device& device_;
  Stream copies_;
  Event uploaded_;
  std::array<Event, 2> computed_;
  std::array<std::optional<Staging>, 2> staging_;
  int64_t piece_floats_ = 0, pieces_ = 0;
};

}  // namespace twinvox::cuda
