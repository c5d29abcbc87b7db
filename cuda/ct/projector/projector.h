#pragma once

#include "backend/ct_operations.h"
#include "cuda/device.h"

namespace twinvox::cuda {

/// Joseph's pair for vectors on the card.
std::unique_ptr<DeviceProjector> make_joseph_projector(Device& device, const Projection& scan);
/// The footprint pair, or null if a footprint is too large for its kernels.
std::unique_ptr<DeviceProjector> make_footprint_projector(Device& device, const Projection& scan);

}  // namespace twinvox::cuda
