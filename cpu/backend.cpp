#include "cpu/backend.h"

#include <hwy/targets.h>

#include "backend/ct_operations.h"
#include "backend/dwi_operations.h"
#include "backend/loops.h"
#include "backend/registration_operations.h"

namespace twinvox::cpu {
namespace {

class CpuBackend final : public Backend {
 public:
  bool is_gpu() const override { return false; }
  CtOperations& ct() override { return *ct_; }
  DwiOperations& dwi() override { return *dwi_; }
  RegistrationOperations& registration() override { return *registration_; }
  Loops& loops(const char* /*stage*/) override { return *loops_; }

 private:
  std::unique_ptr<CtOperations> ct_ = make_ct_operations();
  std::unique_ptr<DwiOperations> dwi_ = make_dwi_operations();
  std::unique_ptr<RegistrationOperations> registration_ = make_registration_operations();
  std::unique_ptr<Loops> loops_ = make_loops();
};

}  // namespace

std::unique_ptr<Backend> make_backend() { return std::make_unique<CpuBackend>(); }

std::string vector_instructions() {
  const std::string best = hwy::TargetName(hwy::SupportedAndGeneratedTargets().front());
  return best.starts_with("AVX3") ? "AVX-512" : best;
}

}  // namespace twinvox::cpu
