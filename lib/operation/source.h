#pragma once

#include <algorithm>
#include <limits>
#include <span>
#include <string>

#include "core/grid.h"

namespace twinvox {

/// An image that an operation reads: an array, a file, or a filter on another Source. Its samples may be read only once
/// the operation is running, and then by any thread.
class Source {
 public:
  virtual ~Source() = default;

  /// In a stack of projections, the third axis counts the views.
  virtual const Grid& grid() const = 0;
  virtual int64_t volumes() const { return 1; }
  /// What messages call it, and the file that holds one plane of it.
  virtual std::string name() const { return "the input"; }
  virtual std::string name_at(int64_t /*plane*/) const { return name(); }

  /// Planes run on through the volumes. In a file or an array, the rows may run on into later planes.
  virtual void read(int64_t plane, Range rows, std::span<float> samples) const = 0;
  /// The memory that one call of read() takes for itself.
  virtual int64_t scratch_bytes(int64_t /*rows*/) const { return 0; }

  /// Its samples as floats, if they lie on the card that computes.
  virtual const float* on_device() const { return nullptr; }

  /// On all threads.
  void read_volume(int64_t volume, std::span<float> samples) const;
};

/// Throws an InputError unless the image has this size. `of` completes the message, as in "the volume has".
void require_size(const Source& image, const Size3& size, const char* of);
/// Throws an InputError unless every sample of a volume is finite, and no less than `least`. Returns the lowest.
float check_samples(const Source& image, float least = std::numeric_limits<float>::lowest());

/// Samples that are already in memory, which must outlive this.
class ArraySource final : public Source {
 public:
  ArraySource(const Grid& grid, std::span<const float> samples) : grid_(grid), samples_(samples) {}

  const Grid& grid() const override { return grid_; }
  int64_t volumes() const override { return std::ssize(samples_) / grid_.samples(); }
  void read(int64_t plane, Range rows, std::span<float> samples) const override {
    std::ranges::copy(samples_.subspan((plane * grid_.size[1] + rows.begin) * grid_.size[0], samples.size()),
                      samples.begin());
  }

 private:
  Grid grid_;
  std::span<const float> samples_;
};

}  // namespace twinvox
