#pragma once

namespace twinvox {

class FieldOperations {
 public:
  virtual ~FieldOperations() = default;
};

}  // namespace twinvox
