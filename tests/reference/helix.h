#pragma once

#include <vector>

#include "core/grid.h"

namespace twinvox::reference {

/// An even helix with a centred, upright, flat detector. View 0 has its source at height 0.
struct EvenHelix {
  double sid = 0, sdd = 0;
  double first_angle = 0;  ///< In radians. Later views have greater angles.
  int views_a_turn = 0;    ///< An even number.
  double feed = 0;         ///< Upwards, in each turn.
};

/// Weighted filtered backprojection (Stierstorfer et al. 2004), in double precision and without any shortcut.
std::vector<double> weighted_backprojection(const EvenHelix& helix, const Grid& detector,
                                            const std::vector<float>& pixels, const Grid& volume);

}  // namespace twinvox::reference
