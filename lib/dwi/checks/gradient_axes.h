#pragma once

#include "dwi/maps/tensor.h"

// Fibres run on along their own direction, and do not if the axes of the gradients are negated or swapped (Schilling
// and others, Magn. Reson. Imaging 2019, 58:82).

namespace twinvox {

/// A warning that names the mend, if another order or sign of the axes fits the images clearly better than all the
/// rest.
std::optional<std::string> check_gradient_axes(const TensorField& field, std::span<const std::uint8_t> head,
                                               const std::string& name);

}  // namespace twinvox
