#pragma once

#include "backend/ct_operations.h"

namespace twinvox::cpu {

Memory fdk_pipeline_memory(const ViewFilter& filter, const FdkCapacity& capacity);
std::unique_ptr<FdkPipeline> make_fdk_pipeline(const ViewFilter& filter, const FdkCapacity& capacity);

}  // namespace twinvox::cpu
