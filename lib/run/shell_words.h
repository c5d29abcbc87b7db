#pragma once

#include <string>
#include <vector>

namespace twinvox {

/// The words as a POSIX shell must be given them to take each for text.
std::string shell_words(const std::vector<std::string>& words);

}  // namespace twinvox
