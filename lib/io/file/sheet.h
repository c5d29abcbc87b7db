#pragma once

#include <algorithm>

#include "core/text.h"

namespace twinvox {

struct SheetRow {
  std::int64_t line = 0;
  std::vector<std::string> cells;  ///< Without the empty ones at the end.
  size_t width = 0;                ///< With them.
  bool has_open_quote = false;
};

/// Reads rows as RFC 4180 has them, with any separator and line ends.
class SheetReader {
 public:
  SheetReader(std::string_view text, char separator) : rest_(text), stops_{separator, '\r', '\n'} {}

  /// The next row that is not empty.
  std::optional<SheetRow> next() {
    while (!rest_.empty()) {
      SheetRow row{line_};
      do {
        row.cells.push_back(cell(row));
      } while (skip(stops_.front()));
      skip('\r');
      skip('\n');
      ++line_;
      row.width = row.cells.size();
      while (!row.cells.empty() && (row.cells.back().empty() || row.cells.back() == "\x1a")) row.cells.pop_back();
      if (!row.cells.empty()) return row;
    }
    return std::nullopt;
  }

 private:
  bool skip(char letter) {
    const bool found = rest_.starts_with(letter);
    rest_.remove_prefix(found ? 1 : 0);
    return found;
  }

  std::string_view take_until(std::string_view stops) {
    const std::string_view taken = rest_.substr(0, rest_.find_first_of(stops));
    rest_.remove_prefix(taken.size());
    return taken;
  }

  std::string cell(SheetRow& row) {
    while (skip(' ')) {
    }
    std::string text;
    for (bool is_first = true; skip('"'); is_first = false) {
      if (!is_first) text += '"';
      text += take_until("\"");
      row.has_open_quote = !skip('"');
    }
    line_ += std::ranges::count(text, '\n');
    text += take_until(stops_);
    // Cells pasted from web pages bring no-break spaces.
    constexpr std::string_view no_break = "\xC2\xA0";
    std::string_view kept = trimmed(text);
    while (kept.starts_with(no_break)) kept = trimmed(kept.substr(no_break.size()));
    while (kept.ends_with(no_break)) kept = trimmed(kept.substr(0, kept.size() - no_break.size()));
    return std::string(kept);
  }

  std::string_view rest_;
  std::string stops_;
  std::int64_t line_ = 1;
};

}  // namespace twinvox
