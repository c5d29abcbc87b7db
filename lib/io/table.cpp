#include "io/table.h"

#include <algorithm>

#include "core/error.h"
#include "core/text.h"

namespace twinvox {
namespace {

constexpr std::int64_t max_table_bytes = 256 * mebibyte;
constexpr std::string_view separators = " \t,;\"";

/// Whether commas without a following blank stand beside another separator, as in "0,5 1,5".
bool has_decimal_comma(std::string_view line) {
  const std::vector<std::string_view> cells = words(line, " \t;\"");
  const auto is_comma_number = [](std::string_view cell) {
    return std::ranges::count(cell, ',') == 1 && !cell.starts_with(',') && !cell.ends_with(',');
  };
  return cells.size() > 1 && std::ranges::any_of(cells, is_comma_number);
}

/// Whether a cell is missing between two others, which would shift those that follow.
bool has_empty_cell(std::string_view line) {
  const size_t first = line.find_first_not_of(separators);
  int marks = 0;
  for (const char letter : line.substr(first, line.find_last_not_of(separators) - first)) {
    if (letter == ',' || letter == ';') {
      if (++marks > 1) return true;
    } else if (separators.find(letter) == std::string_view::npos) {
      marks = 0;
    }
  }
  return false;
}

}  // namespace

Table read_table(const Path& path) {
  const std::string text = read_text(path, max_table_bytes);
  Table table;
  std::int64_t line_number = 0;
  for (size_t at = 0; at < text.size();) {
    const size_t end = std::min(text.find_first_of("\r\n", at), text.size());
    std::string_view line = std::string_view(text).substr(at, end - at);
    at = end + (text.compare(end, 2, "\r\n") == 0 ? 2 : 1);
    ++line_number;
    line = line.substr(0, line.find('#'));
    const std::vector<std::string_view> cells = words(line, separators);
    if (cells.empty() || trimmed(line) == "\x1a") continue;
    if (table.rows.empty() && !parse_number(cells.front())) {
      table.headings.emplace_back(trimmed(line));
      continue;
    }
    const auto reject = [&](const std::string& problem) {
      throw InputError("{}, line {}: {}", path.string(), line_number, problem);
    };
    if (has_decimal_comma(line)) reject("the numbers seem to have decimal commas; save them with decimal points");
    if (has_empty_cell(line)) reject("a cell is empty; give every cell a number");
    std::vector<double>& row = table.rows.emplace_back();
    for (const std::string_view cell : cells) {
      const std::optional<double> value = parse_number(cell);
      if (!value) reject(fmt::format("'{}' is not a number; correct it, or start the line with #", excerpt(cell)));
      row.push_back(*value);
    }
  }
  return table;
}

}  // namespace twinvox
