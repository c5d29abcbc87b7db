#include "report/html.h"

#include <cctype>
#include <cmath>

#include "io/file/json.h"

namespace twinvox::report {

std::string escaped(std::string_view text) {
  std::string safe;
  for (const unsigned char letter : valid_utf8(text)) {
    if (std::string_view("&<>\"'").find(letter) != std::string_view::npos) {
      safe += fmt::format("&#{};", static_cast<int>(letter));
    } else {
      safe += std::iscntrl(letter) != 0 && letter != '\n' ? '?' : letter;
    }
  }
  return safe;
}

std::string rounded(double value) {
  const bool is_whole = (value == std::floor(value) || std::abs(value) >= 100) && std::abs(value) < 1e15;
  return is_whole ? fmt::format("{:.0f}", value + 0.0) : fmt::format("{:.3g}", value);
}

}  // namespace twinvox::report
