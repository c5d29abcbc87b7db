#include "cuda/ct/projection_stream.h"

namespace twinvox::cuda {

ProjectionStream::ProjectionStream(Device& device)
    : device_(device), copies_(device), uploaded_(device), computed_{Event(device), Event(device)} {}

Staging& ProjectionStream::next_staging(const char* stage) {
  device_.launched(stage);  // A sign of life, since a slab from the disk may take minutes.
  return *staging_[pieces_++ % staging_.size()];
}

void ProjectionStream::upload(const StreamedProjection& task, Range floats, float* target) {
  const char* stage = "upload";
  for (const Range piece : split(floats, piece_floats_)) {
    const Staging& staging = next_staging(stage);
    staging.copied.wait(stage);
    task.read(piece.begin, {staging.data(), static_cast<size_t>(piece.size())});
    device_.check(cudaMemcpyAsync(target + (piece.begin - floats.begin), staging.data(), 4 * piece.size(),
                                  cudaMemcpyHostToDevice, copies_.get()),
                  stage);
    staging.copied.record(copies_.get(), stage);
  }
  uploaded_.record(copies_.get(), stage);
  uploaded_.hold(device_.stream(), stage);
}

void ProjectionStream::download(const StreamedProjection& task, Range floats, const float* source,
                                const Event& computed) {
  const char* stage = "download";
  computed.hold(copies_.get(), stage);
  const auto request = [&](Range piece) {
    const Staging& staging = next_staging(stage);
    device_.check(cudaMemcpyAsync(staging.data(), source + (piece.begin - floats.begin), 4 * piece.size(),
                                  cudaMemcpyDeviceToHost, copies_.get()),
                  stage);
    staging.copied.record(copies_.get(), stage);
    return &staging;
  };
  const std::vector<Range> pieces = split(floats, piece_floats_);
  const Staging* next = request(pieces.front());
  for (size_t at = 0; at < pieces.size(); ++at) {
    const Staging* staging = next;
    if (at + 1 < pieces.size()) next = request(pieces[at + 1]);
    staging->copied.wait(stage);
    task.write(pieces[at].begin, {staging->data(), static_cast<size_t>(pieces[at].size())});
  }
}

void ProjectionStream::run(const StreamedProjection& task, DeviceProjector& projector) {
  const Projection& scan = task.scan;
  const char* stage = scan.transposed ? "backproject" : "project";
  const int64_t view_pixels = scan.stack[0] * scan.stack[1], batch_pixels = task.batch_views * view_pixels;
  const std::vector<Range> batches = split({0, scan.stack[2]}, task.batch_views);
  const DeviceArray<float> voxels(device_, scan.voxels(), "allocating memory");
  const DeviceArray<float> pixels(device_, std::min<int64_t>(std::ssize(batches), 2) * batch_pixels,
                                  "allocating memory");
  const int64_t wanted = std::min(std::max(voxels.size(), batch_pixels), task.piece_floats);
  if (wanted > piece_floats_) {
    piece_floats_ = 0;  // In case this fails.
    for (std::optional<Staging>& staging : staging_) staging.emplace(device_, wanted);
    piece_floats_ = wanted;
  }
  const auto floats_of = [&](size_t n) { return Range{batches[n].begin * view_pixels, batches[n].end * view_pixels}; };
  const auto buffer_of = [&](size_t n) { return pixels.data() + n % 2 * batch_pixels; };

  if (scan.transposed) {
    device_.check(cudaMemsetAsync(voxels.data(), 0, 4 * voxels.size(), device_.stream()), stage);
    for (size_t n = 0; n < batches.size(); ++n) {
      computed_[n % 2].hold(copies_.get(), stage);
      upload(task, floats_of(n), buffer_of(n));
      projector.add_transpose(batches[n], buffer_of(n), voxels.data());
      computed_[n % 2].record(device_.stream(), stage);
    }
    return download(task, {0, voxels.size()}, voxels.data(), computed_[(batches.size() - 1) % 2]);
  }
  upload(task, {0, voxels.size()}, voxels.data());
  for (size_t n = 0; n <= batches.size(); ++n) {
    if (n < batches.size()) {
      projector.project(batches[n], voxels.data(), buffer_of(n));
      computed_[n % 2].record(device_.stream(), stage);
    }
    if (n > 0) download(task, floats_of(n - 1), buffer_of(n - 1), computed_[(n - 1) % 2]);
  }
}

}  // namespace twinvox::cuda
