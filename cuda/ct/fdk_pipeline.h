#pragma once

#include "backend/ct_operations.h"
#include "cuda/device.h"

namespace twinvox::cuda {

Memory fdk_pipeline_memory(const Device& device, const ViewFilter& filter, const FdkCapacity& capacity);
std::unique_ptr<FdkPipeline> make_fdk_pipeline(Device& device, const ViewFilter& filter, const FdkCapacity& capacity);

}  // namespace twinvox::cuda
