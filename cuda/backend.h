#pragma once

#include "backend/ct_operations.h"
#include "backend/dwi_operations.h"
#include "backend/plugin.h"
#include "cuda/device.h"
#include "cuda/loops.h"
#include "cuda/registration/registration_operations.h"

namespace twinvox::cuda {

class CudaBackend final : public Backend {
 public:
  explicit CudaBackend(const DeviceInfo& info);

  bool is_gpu() const override { return true; }
  CtOperations& ct() override { return *ct_; }
  DwiOperations& dwi() override { return *dwi_; }
  RegistrationOperations& registration() override { return *registration_; }
  Loops& loops(const char* stage) override;
  std::int64_t free_device_bytes() override;
  std::int64_t context_bytes() const override { return context_bytes_; }
  std::int64_t peak_device_bytes() const override { return device_.peak_bytes(); }
  std::uint64_t activity() const override { return device_.completed_launches(); }
  std::string stage() const override { return device_.stage(); }

  Device& device() { return device_; }

 private:
  Device device_;
  std::unique_ptr<CtOperations> ct_;
  std::unique_ptr<DwiOperations> dwi_;
  std::unique_ptr<RegistrationOperations> registration_ = make_registration_operations(device_);
  CudaLoops loops_{device_, "computing"};
  std::int64_t context_bytes_ = 0;
};

class CudaPlugin final : public Plugin {
 public:
  PluginInfo info() const override;
  std::string driver_version() override;
  std::vector<DeviceInfo> devices() override;
  std::unique_ptr<Backend> open(int index) override;
};

}  // namespace twinvox::cuda
