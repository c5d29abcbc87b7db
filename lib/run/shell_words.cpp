#include "run/shell_words.h"

#include <fmt/core.h>

#include <algorithm>

namespace twinvox {

std::string shell_words(const std::vector<std::string>& words) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || std::string_view("-_./,:=+").find(letter) != std::string_view::npos;
  };
  std::string line;
  for (const std::string& word : words) {
    const char* quote = !word.empty() && std::ranges::all_of(word, is_plain) ? "" : "'";
    line += fmt::format("{}{}", line.empty() ? "" : " ", quote);
    for (const char letter : word) line += letter == '\'' ? R"('\'')" : std::string(1, letter);
    line += quote;
  }
  return line;
}

}  // namespace twinvox
