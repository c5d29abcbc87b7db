#pragma once

#include <array>
#include <memory>
#include <span>
#include <vector>

#include "backend/backend.h"
#include "backend/steps.h"
#include "numerics/banded_map.h"

namespace twinvox {

/// Runs steps (backend/steps.h) over Buffers (backend/buffer.h), in the order of the calls and for one thread at a
/// time. A call that returns nothing may return before its work is done. Sums repeat exactly, whatever the threads or
/// card.
class Loops {
 public:
  virtual ~Loops() = default;

  template <ElementStep Step>
  void for_each(std::int64_t count, const Step& step) {
    static_assert(!SummedElementStep<Step>);
    run({.count = count}, listed(step), {});
  }
  template <typename Step>
  void for_each(Int3 size, const Step& step) {
    static_assert(!ElementStep<Step> && !SummedVoxelStep<Step>);
    run({size.product(), size}, listed(step), {});
  }
  template <TeamStep Step>
  void in_teams(std::int64_t count, const Step& step) {
    run({.count = count}, listed(step), {});
  }
  template <SummedElementStep Step>
  double sum(std::int64_t count, const Step& step) {
    double total = 0;
    run({.count = count}, listed(step), {&total, 1});
    return total;
  }
  template <SummedVoxelStep Step>
  std::array<double, Step::sums> sum(Int3 size, const Step& step) {
    std::array<double, Step::sums> totals{};
    run({size.product(), size}, listed(step), totals);
    return totals;
  }

  /// The product of each row with the vector.
  virtual std::vector<double> dots(const float* rows, std::int64_t row_count, const float* vector,
                                   std::int64_t length) = 0;
  /// Maps every line along an axis of some volumes. It may read 8 floats past the input.
  virtual void map_axis(const float* in, Int3 size, int volumes, int axis, BandView band, bool adds, float* out) = 0;
  /// Filters a volume along each axis, and pads it as a spline's coefficients. `scratch` holds two padded volumes.
  virtual void prefilter(const float* in, Int3 size, const std::array<Taps, 3>& filters, int periodic_axis,
                         float* scratch, float* out) = 0;

  // The rest serves the templates above, and Buffer.

  struct Extent {
    std::int64_t count = 0;
    Int3 size{};  ///< Only for a step over voxels.
  };
  /// Adds the step's sums, if it has any, to `totals`.
  virtual void run(const Extent& extent, const AnyStep& step, std::span<double> totals) = 0;
  /// Whether steps can use any memory of the host.
  virtual bool is_on_host() const = 0;
  /// Zeroed.
  virtual std::shared_ptr<void> allocate(std::int64_t bytes) = 0;
  virtual void upload(std::span<const std::byte> from, void* to) = 0;
  virtual void download(const void* from, std::span<std::byte> to) = 0;

 private:
  template <typename Step>
  static AnyStep listed(const Step& step) {
    static_assert(std::is_constructible_v<AnyStep, Step>, "add the step to the table in lib/backend/steps.h");
    return step;
  }
};

/// What ConjugateGradients needs, for vectors in Buffers. Products in float take half the time; those in double suit
/// values of any scale.
template <typename Scalar>
struct LoopsAlgebra {
  using Vector = float*;

  double dot(const float* x, const float* y) const {
    return std::is_same_v<Scalar, float> ? loops.dots(x, 1, y, length).front() : loops.sum(length, Product{x, y});
  }
  void combine(double a, const float* x, double b, float* y) const {
    if (std::is_same_v<Scalar, float> && b == 1) return loops.for_each(length, AddScaled{static_cast<float>(a), x, y});
    loops.for_each(length, Combine<Scalar>{static_cast<Scalar>(a), x, static_cast<Scalar>(b), y});
  }

  Loops& loops;
  std::int64_t length;
};

}  // namespace twinvox
