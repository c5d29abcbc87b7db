#pragma once

#include "core/range.h"
#include "maths/fft.h"

namespace twinvox {

/// Paganin's filter of transmissions, 1 / (1 + (2π L f)²), for a decay length L. It is applied in overlapping tiles at
/// fixed places, so that a band of rows gets the same values as the whole view. Beyond the view its edges repeat.
struct PhaseFilter {
  struct Axis {
    int transform = 1;  ///< The length of a tile with its margins: a power of two.
    int margin = 0;
    float radians_per_step = 0;  ///< 2π L f at a tile's lowest frequency.

    TWINVOX_HOST_DEVICE int kept() const { return transform - 2 * margin; }
    TWINVOX_HOST_DEVICE std::int64_t start(std::int64_t tile) const { return tile * kept() - margin; }
    /// Which of `count` pixels a tile holds at an index.
    TWINVOX_HOST_DEVICE std::int64_t source(std::int64_t tile, int index, std::int64_t count) const {
      const std::int64_t at = start(tile) + index;
      return at < 0 ? 0 : at < count ? at : count - 1;
    }
    /// (2π L f)² at a place of the spectrum.
    TWINVOX_HOST_DEVICE float term(int place) const {
      const int frequency = bit_reversed(place, transform);
      const float radians =
          radians_per_step * static_cast<float>(2 * frequency > transform ? transform - frequency : frequency);
      return radians * radians;
    }

    Range tiles_of(Range pixels) const { return {pixels.begin / kept(), divide_up(pixels.end, kept())}; }
    Range behind(Range pixels, std::int64_t count) const {
      const Range tiles = tiles_of(pixels);
      return intersection({start(tiles.begin), start(tiles.end - 1) + transform}, {0, count});
    }
  };

  /// It also divides by the transforms' lengths.
  TWINVOX_HOST_DEVICE float gain(float term_x, float term_y) const {
    return 1 / ((1 + term_x + term_y) * static_cast<float>(x.transform) * static_cast<float>(y.transform));
  }
  /// Of tiles that lie side by side.
  std::int64_t pairs(std::int64_t columns) const { return divide_up(x.tiles_of({0, columns}).size(), 2); }

  Axis x, y;
};

}  // namespace twinvox
