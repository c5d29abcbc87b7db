#pragma once

#include <optional>

namespace twinvox {

/// Limits on the difference between two images or tables. Each one that is set must hold.
struct Tolerance {
  std::optional<double> relative_l2;
  std::optional<double> max_absolute;
  std::optional<double> min_psnr;
  std::optional<double> rms;
};

}  // namespace twinvox
