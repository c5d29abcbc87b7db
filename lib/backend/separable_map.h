#pragma once

#include "backend/buffer.h"

namespace twinvox {

/// Zeroed floats, with the room around them that Loops::map_axis() and the stencils of maths/roughness.h look into.
class RoomyBuffer {
 public:
  RoomyBuffer() = default;
  RoomyBuffer(Loops& loops, std::int64_t size) : floats_(loops, size + 2 * room) {}

  float* data() const { return floats_.data() + room; }
  void upload(std::span<const float> values) { floats_.upload(values, room); }
  void download(std::span<float> values) const { floats_.download(values, room); }

 private:
  static constexpr std::int64_t room = 32;
  Buffer<float> floats_;
};

/// A BandedMap along each axis, for a backend.
class SeparableMap {
 public:
  SeparableMap(Loops& loops, const std::array<BandedMap, 3>& maps) : loops_(loops) {
    for (int axis = 0; axis < 3; ++axis) {
      const BandedMap& map = maps[axis];
      (firsts_[axis] = {loops, map.outputs()}).upload(map.first);
      (weights_[axis] = {loops, std::ssize(map.weights)}).upload(map.weights);
      bands_[axis] = {map.outputs(), map.width, firsts_[axis].data(), weights_[axis].data()};
      from_ = from_.with(axis, map.inputs);
      to_ = to_.with(axis, map.outputs());
    }
  }

  Int3 outputs() const { return to_; }
  /// For each volume.
  std::int64_t scratch_floats() const { return after(1).product() + after(2).product(); }

  void apply(const float* in, int volumes, float* scratch, float* out) const {
    float* const stages[] = {scratch, scratch + volumes * after(1).product(), out};
    for (int pass = 0; pass < 3; ++pass) {
      loops_.map_axis(pass == 0 ? in : stages[pass - 1], after(pass), volumes, axis_of(pass), bands_[axis_of(pass)],
                      false, stages[pass]);
    }
  }

 private:
  /// The first axis is the slowest to map, so it comes when the volume is smallest.
  int axis_of(int pass) const { return to_.product() > from_.product() ? pass : 2 - pass; }
  Int3 after(int passes) const {
    Int3 size = from_;
    for (int pass = 0; pass < passes; ++pass) size = size.with(axis_of(pass), to_[axis_of(pass)]);
    return size;
  }

  Loops& loops_;
  Int3 from_, to_;
  std::array<Buffer<int>, 3> firsts_;
  std::array<Buffer<float>, 3> weights_;
  std::array<BandView, 3> bands_;
};

inline std::array<BandedMap, 3> transposed(const std::array<BandedMap, 3>& maps) {
  return {transposed(maps[0]), transposed(maps[1]), transposed(maps[2])};
}

}  // namespace twinvox
