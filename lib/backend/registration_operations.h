#pragma once

namespace twinvox {

class RegistrationOperations {
 public:
  virtual ~RegistrationOperations() = default;
};

}  // namespace twinvox
