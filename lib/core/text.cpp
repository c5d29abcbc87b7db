#include "core/text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>

namespace twinvox {

std::string lower_case(std::string_view text) {
  std::string lower(text);
  std::ranges::transform(lower, lower.begin(), [](unsigned char letter) { return std::tolower(letter); });
  return lower;
}

std::string_view trimmed(std::string_view text) {
  const size_t first = text.find_first_not_of(" \t\r\n");
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(" \t\r\n") - first + 1);
}

std::vector<std::string_view> words(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> parts;
  for (size_t at = text.find_first_not_of(separators); at != std::string_view::npos;) {
    const size_t end = text.find_first_of(separators, at);
    parts.push_back(text.substr(at, end - at));
    at = text.find_first_not_of(separators, end);
  }
  return parts;
}

std::optional<double> parse_number(std::string_view text) {
  text = trimmed(text);
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

std::optional<std::int64_t> parse_bytes(std::string_view text) {
  std::string number = lower_case(trimmed(text));
  if (number.ends_with('b')) number.resize(number.size() - (number.ends_with("ib") ? 2 : 1));
  const size_t prefix = number.empty() ? std::string_view::npos : std::string_view("kmgt").find(number.back());
  double multiple = 1;
  if (prefix != std::string_view::npos) {
    multiple = std::pow(1024.0, static_cast<double>(prefix + 1));
    number.pop_back();
  }
  const double bytes = parse_number(number).value_or(0) * multiple;
  if (!(bytes >= 1 && bytes < 0x1p62)) return std::nullopt;
  return static_cast<std::int64_t>(bytes);
}

std::string format_bytes(std::int64_t bytes) {
  auto amount = static_cast<double>(bytes);
  for (const char* unit : {"bytes", "KiB", "MiB", "GiB"}) {
    if (amount < 1024) return fmt::format("{:.4g} {}", amount, unit);
    amount /= 1024;
  }
  return fmt::format("{:.4g} TiB", amount);
}

std::string printable(std::string text) {
  std::ranges::replace_if(text, [](unsigned char letter) { return std::iscntrl(letter) != 0; }, '?');
  return text;
}

std::string with_escapes(std::string_view text, const std::map<char, std::string>& escapes) {
  std::string escaped;
  for (const char letter : text) escaped += escapes.contains(letter) ? escapes.at(letter) : std::string{letter};
  return escaped;
}

std::string shell_quoted(std::string_view text) { return "'" + with_escapes(text, {{'\'', R"('\'')"}}) + "'"; }

std::string shell_words(const std::vector<std::string>& words) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || std::string_view("-_./,:=+").find(letter) != std::string_view::npos;
  };
  std::string line;
  for (const std::string& word : words)
    line +=
        (line.empty() ? "" : " ") + (!word.empty() && std::ranges::all_of(word, is_plain) ? word : shell_quoted(word));
  return line;
}

std::string excerpt(std::string_view text) {
  constexpr size_t longest = 60;
  return printable(std::string(text.substr(0, longest))) + (text.size() > longest ? "..." : "");
}

std::string counted(std::int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string numbered_list(std::string_view noun, std::span<const std::int64_t> numbers) {
  const size_t shown = std::min<size_t>(numbers.size(), 5);
  return fmt::format("{}{} {}{}", noun, numbers.size() == 1 ? "" : "s", fmt::join(numbers.first(shown), ", "),
                     shown < numbers.size() ? fmt::format(" and {} more", numbers.size() - shown) : "");
}

}  // namespace twinvox
