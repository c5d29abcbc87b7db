#pragma once

#include "backend/caller_memory.h"
#include "backend/ct_operations.h"
#include "backend/dwi_operations.h"
#include "backend/registration_operations.h"
#include "cuda/device.h"
#include "cuda/loops.h"

namespace twinvox::cuda {

std::unique_ptr<CallerMemory> make_caller_memory(Device& device);
std::unique_ptr<CtOperations> make_ct_operations(Device& device);
std::unique_ptr<DwiOperations> make_dwi_operations(Device& device);
std::unique_ptr<RegistrationOperations> make_registration_operations(Device& device);

class CudaBackend final : public Backend {
 public:
  explicit CudaBackend(const DeviceInfo& info);

  bool is_gpu() const override { return true; }
  CtOperations& ct() override;
  DwiOperations& dwi() override { return *dwi_; }
  RegistrationOperations& registration() override { return *registration_; }
  Loops& loops(const char* stage) override;
  CallerMemory* caller_memory() override { return caller_memory_.get(); }
  std::int64_t free_device_bytes() override;
  std::int64_t context_bytes() const override { return context_bytes_; }
  std::int64_t peak_device_bytes() const override { return device_.peak_bytes(); }
  std::uint64_t activity() const override { return device_.completed_launches(); }
  std::string stage() const override { return device_.stage(); }

  Device& device() { return device_; }

 private:
  Device device_;
  std::unique_ptr<CtOperations> ct_ = make_ct_operations(device_);
  std::unique_ptr<DwiOperations> dwi_ = make_dwi_operations(device_);
  std::unique_ptr<RegistrationOperations> registration_ = make_registration_operations(device_);
  std::unique_ptr<CallerMemory> caller_memory_ = make_caller_memory(device_);
  CudaLoops loops_{device_, "computing"};
  std::int64_t context_bytes_ = 0;
};

}  // namespace twinvox::cuda
