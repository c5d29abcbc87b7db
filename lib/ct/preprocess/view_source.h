#pragma once

#include <span>

#include "core/grid.h"

namespace twinvox::ct {

/// A stack of views from which threads read bands of rows.
class ViewSource {
 public:
  virtual ~ViewSource() = default;

  /// The third axis counts the views.
  virtual const Grid& grid() const = 0;
  virtual void read(int64_t view, Range rows, std::span<float> pixels) const = 0;
  /// The memory that one call of read() takes for itself.
  virtual int64_t scratch_bytes(int64_t /*rows*/) const { return 0; }
};

/// Views that are already in memory, which must outlive this.
class ViewsInMemory final : public ViewSource {
 public:
  ViewsInMemory(const Grid& grid, std::span<const float> pixels) : grid_(grid), pixels_(pixels) {}

  const Grid& grid() const override { return grid_; }
  void read(int64_t view, Range rows, std::span<float> pixels) const override {
    std::ranges::copy(pixels_.subspan((view * grid_.size[1] + rows.begin) * grid_.size[0], pixels.size()),
                      pixels.begin());
  }

 private:
  Grid grid_;
  std::span<const float> pixels_;
};

}  // namespace twinvox::ct
