#pragma once

#include <memory>

#include "backend/projection.h"
#include "cuda/device.h"

namespace twinvox::cuda {

void apply_projection(Device& device, const Projection& task);

std::unique_ptr<ResidentProjector> make_projector(Device& device, const Projection& scan);

}  // namespace twinvox::cuda
