#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace twinvox {

std::string lower_case(std::string_view text);
std::string_view trimmed(std::string_view text);

/// The non-empty parts between any of the separators.
std::vector<std::string_view> words(std::string_view text, std::string_view separators = " \t\r\n");

/// The number that is the whole of `text`, whatever the locale. It may be infinite or NaN.
std::optional<double> parse_number(std::string_view text);

/// Bytes from "512M", "1.5GiB" or "2g". Multiples are binary.
std::optional<std::int64_t> parse_bytes(std::string_view text);

/// "1.5 GiB"
std::string format_bytes(std::int64_t bytes);

/// With question marks for the control characters, which a terminal would obey.
std::string printable(std::string text);

/// The text, with each of some characters replaced.
std::string with_escapes(std::string_view text, const std::map<char, std::string>& escapes);

/// In quotes, within which a POSIX shell takes everything for text.
std::string shell_quoted(std::string_view text);
/// A command line for such a shell, with quotes only where they are needed.
std::string shell_words(const std::vector<std::string>& words);

/// The start of a user's text with control characters replaced, fit to quote in a message.
std::string excerpt(std::string_view text);

/// "1 row" or "3 rows"
std::string counted(std::int64_t count, std::string_view noun);

/// "volume 5", or "volumes 1, 2, 3, 5, 8 and 4 more"
std::string numbered_list(std::string_view noun, std::span<const std::int64_t> numbers);

inline constexpr std::int64_t mebibyte = std::int64_t{1} << 20;
inline constexpr std::int64_t gibibyte = std::int64_t{1} << 30;

}  // namespace twinvox
