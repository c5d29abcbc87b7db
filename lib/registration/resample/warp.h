#pragma once

#include <functional>
#include <mutex>

#include "backend/buffer.h"
#include "backend/registration_operations.h"
#include "operation/operation.h"
#include "registration/resample/samples.h"

namespace twinvox::registration {

/// Takes a position p to p + shift(p), as ITK's DisplacementFieldTransform does. Copies share the shifts.
class DisplacementField {
 public:
  /// Three volumes: the shifts along x, y and z, in mm and LPS. They are read when they are first needed.
  explicit DisplacementField(const Source& shifts);
  DisplacementField(const Grid& grid, Samples shifts);

  const Grid& grid() const { return grid_; }
  const std::string& name() const { return name_; }
  int64_t bytes() const { return 12 * grid_.samples(); }
  /// Throws an InputError unless all are finite.
  std::span<const float> shifts() const;

  /// A copy that has read them, and no longer needs its source.
  DisplacementField in_memory() const {
    shifts();
    return {grid_, shifts_->second};
  }

  /// These take the shifts, or a backend's copy of them.
  FollowField forward(const float* shifts, Vec3* positions) const;
  FollowFieldBack backward(const float* shifts, Vec3* positions) const;

 private:
  Grid grid_;
  std::string name_ = "in memory";
  const Source* source_ = nullptr;
  std::shared_ptr<std::pair<std::once_flag, Samples>> shifts_;
};

/// What some positions met on their way through a Warp.
struct WarpChecks {
  std::vector<bool> is_outside;   ///< Whether each lay beyond a field.
  std::string field;              ///< The name of one such field.
  std::vector<bool> is_unsolved;  ///< Whether the inverse of a field was not found for it.
  double residual_mm = 0;         ///< The largest, of the fields that were inverted.
};

/// Transforms and displacement fields, one after another. Like an Affine it leads from the output to the input.
class Warp {
 public:
  Warp(const Affine& transform = {}) : links_{{transform}} {}
  Warp(const DisplacementField& field) : links_{{.field = field}} {}

  /// This one, and then `next`.
  Warp then(const Warp& next) const;
  Warp inverse() const;
  /// Nothing if it holds a field.
  std::optional<Affine> linear() const;
  /// Of its fields.
  int64_t bytes() const;

  /// Shows all the numbers that make it up.
  void describe(const std::function<void(std::span<const std::byte>)>& show) const;

  /// Reads its fields, unless that is done.
  void load() const;
  /// On the host.
  WarpChecks move(std::span<Vec3> positions) const;

 private:
  friend class WarpOnBackend;
  struct Link {
    Affine transform;  ///< Unless there is a field.
    std::optional<DisplacementField> field;
    bool is_inverted = false;
  };

  std::vector<Link> links_;
};

/// A Warp whose fields a backend holds.
class WarpOnBackend {
 public:
  WarpOnBackend(const Warp& warp, Loops& loops);

  /// The positions must be in a Buffer.
  void move(Vec3* positions, int64_t count) const;

 private:
  Warp warp_;
  Loops& loops_;
  std::vector<Buffer<const float>> fields_;
};

/// What a backend needs to take one plane of a grid through a warp, with a float for each result.
Memory warping_memory(const Warp& warp, const Size3& size, bool is_gpu);

/// Takes some planes of a grid through a warp, in slabs that fit `limits`, and hands on where their voxels lead.
void warp_planes(const Warp& warp, const Grid& grid, Range planes, Loops& loops, const Limits& limits, Monitor& monitor,
                 const std::function<void(Range slab, const Buffer<Vec3>& positions)>& use);

/// A GPU filters with offsets of 32 bits.
inline void require_spline_fits(const ResampleSource& source, bool is_gpu) {
  if (!is_gpu || source.spline_bytes() <= 8 * std::int64_t{2'100'000'000}) return;
  throw BackendError({FaultKind::other, "planning", "on a GPU, spline interpolation takes at most 2 billion voxels",
                      "Use --backend cpu, or linear interpolation"});
}

/// An image with a backend, to be sampled anywhere.
class WarpedSource {
 public:
  /// Takes what it needs, besides the source itself, out of the limits.
  WarpedSource(const ResampleSource& source, const Grid& grid, Loops& loops, Limits& limits);

  void sample(const Buffer<Vec3>& positions, std::span<float> samples) const;

 private:
  ResampleSource source_;
  Affine to_index_;
  Loops& loops_;
  Buffer<const float> values_;
  Buffer<float> coefficients_;
};

}  // namespace twinvox::registration
