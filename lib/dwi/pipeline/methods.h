#pragma once

#include "dwi/pipeline/summary.h"

namespace twinvox {

/// What ran, in the words of a paper's methods section.
struct Methods {
  explicit Methods(const DwiResults& results);

  std::string paragraph;
  std::vector<std::string> references;  ///< As the paragraph numbers them, from 1.

  std::string text() const;
};

}  // namespace twinvox
