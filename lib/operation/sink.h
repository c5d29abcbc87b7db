#pragma once

#include <functional>
#include <span>
#include <string>

#include "core/grid.h"

namespace twinvox {

struct Context;

/// An image that an operation writes, in parts and from any thread: an array or a file.
class Sink {
 public:
  virtual ~Sink() = default;

  /// An operation's constructor says what it will write, and may say it again if the samples settle the grid. Throws an
  /// InputError if the sink cannot hold such an image.
  virtual void set_layout(const Grid& grid, int64_t volumes);
  const Grid& grid() const { return grid_; }
  /// What messages call it.
  virtual std::string name() const = 0;

  /// Takes consecutive samples of a box, starting `offset` samples into it. Planes run on through the volumes.
  virtual void write(const Box& box, int64_t offset, std::span<const float> samples) const = 0;
  /// Its samples, if they lie on the card that computes. An operation may then put them there itself.
  virtual float* on_device() const { return nullptr; }
  /// Whether it holds the components of a vector side by side. It then takes them so, as if they were planes.
  virtual bool interleaves_volumes() const { return false; }
  /// Whole planes, on all threads.
  void write_planes(Range planes, std::span<const float> samples) const;

 private:
  Grid grid_;
};

/// Memory that the caller has made large enough, and that outlives this.
class ArraySink final : public Sink {
 public:
  explicit ArraySink(std::span<float> samples) : samples_(samples) {}

  void set_layout(const Grid& grid, int64_t volumes) override;
  std::string name() const override { return "array"; }
  void write(const Box& box, int64_t offset, std::span<const float> samples) const override;

 private:
  std::span<float> samples_;
};

/// Inputs are checked, so a result that is not finite has overflowed. That is an InputError.
void require_no_overflow(std::span<const float> samples, const std::string& name);

/// For an operation whose units are the planes of its output: has `fill` compute as many at a time as fit the limits,
/// writes them, and tells the monitor. A plane may take as much memory again for its input.
void compute_planes(const Sink& sink, Range planes, const Context& context,
                    const std::function<void(Range planes, std::span<float> samples)>& fill);

}  // namespace twinvox
