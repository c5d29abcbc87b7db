#include "io/file/table.h"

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

/// For each cell, how many empty ones precede it. Blanks never make an empty cell, nor do tabs that indent.
std::vector<int64_t> empty_cells_before(std::string_view line, const std::vector<std::string_view>& cells) {
  std::vector<int64_t> counts;
  const auto* end_of_last = line.begin();
  for (const std::string_view cell : cells) {
    const std::string_view gap(end_of_last, cell.begin());
    const int64_t marks = std::ranges::count(gap, ',') + std::ranges::count(gap, ';');
    counts.push_back(counts.empty() ? marks : std::max<int64_t>({marks, std::ranges::count(gap, '\t'), 1}) - 1);
    end_of_last = cell.end();
  }
  return counts;
}

bool is_number(std::string_view cell) { return parse_number(cell).has_value(); }

/// Such a cell starts like a comment, and would hide the rest of its row.
std::string_view spreadsheet_error_in(std::string_view line) {
  const std::string_view comment = line.substr(std::min(line.find('#'), line.size()));
  for (const std::string_view error : {"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!"})
    if (comment.starts_with(error)) return error;
  return {};
}

/// Without holding them.
int64_t count_cells(std::string_view text) {
  int64_t count = 0;
  bool is_within = false;
  for (const char letter : text) {
    const bool separates = letter == '\n' || letter == '\r' || separators.find(letter) != std::string_view::npos;
    count += !separates && !is_within ? 1 : 0;
    is_within = !separates;
  }
  return count;
}

/// A heading that may be a row of so many numbers with a stray word, or null.
const std::string* heading_like_row(const Table& table, int64_t width) {
  for (const std::string& heading : table.headings) {
    const std::vector<std::string_view> cells = words(heading, separators);
    const int64_t numbers = std::ranges::count_if(cells, is_number);
    const bool lines_up = &heading == &table.headings.back() && std::ssize(cells) == width && numbers > 0;
    if (lines_up || (numbers + 1 >= width && 2 * numbers > std::ssize(cells))) return &heading;
  }
  return nullptr;
}

/// For a table without rows, whose lines may be rows that start with a stray word.
void reject_rows_among_headings(const Path& path, const Table& table) {
  for (const std::string& heading : table.headings) {
    const std::vector<std::string_view> cells = words(heading, separators);
    if (std::ranges::none_of(words(heading, " \t,;\"[]()"), is_number)) continue;
    throw InputError("{}: '{}' is not a number, so its line was taken for a heading, and no numbers follow; remove it",
                     path.string(), excerpt(cells.front()));
  }
}

}  // namespace

Table read_table(const Path& path, std::int64_t most_numbers) {
  constexpr std::int64_t bytes_for_each = 64;
  const std::string text = read_text(path, bytes_for_each * std::min(most_numbers, max_table_bytes / bytes_for_each));
  if (count_cells(text) > most_numbers) {
    throw InputError("{} has more than {} entries, the limit for such a table. Check that it is the right file",
                     path.string(), most_numbers);
  }
  Table table;
  std::vector<int64_t> first_empties;
  std::int64_t line_number = 0;
  for (size_t at = 0; at < text.size();) {
    const size_t end = std::min(text.find_first_of("\r\n", at), text.size());
    std::string_view line = std::string_view(text).substr(at, end - at);
    at = end + (text.compare(end, 2, "\r\n") == 0 ? 2 : 1);
    ++line_number;
    if (const std::string_view cell = spreadsheet_error_in(line); !cell.empty())
      throw InputError("{}, line {}: '{}' is a spreadsheet's error; put a number there", path.string(), line_number,
                       cell);
    line = line.substr(0, line.find('#'));
    const std::vector<std::string_view> cells = words(line, separators);
    if (cells.empty() || trimmed(line) == "\x1a") continue;
    if (table.rows.empty() && !is_number(cells.front())) {
      table.headings.emplace_back(trimmed(line));
      continue;
    }
    const auto reject = [&](const std::string& problem) {
      throw InputError("{}, line {}: {}", path.string(), line_number, problem);
    };
    if (has_decimal_comma(line)) reject("the numbers seem to have decimal commas; save them with decimal points");
    // A column may be empty all the way down; a single empty cell would shift those after it.
    const std::vector<int64_t> empties = empty_cells_before(line, cells);
    if (table.rows.empty()) first_empties = empties;
    const auto [ours, theirs] = std::ranges::mismatch(empties, first_empties);
    if (ours != empties.end() && theirs != first_empties.end())
      reject("a cell is empty here or in the first row; give every cell a number");
    if (const std::string* heading = table.rows.empty() ? heading_like_row(table, std::ssize(cells)) : nullptr) {
      reject(fmt::format("a line above, '{}', could be a heading or a row; correct it, or start it with #",
                         excerpt(*heading)));
    }
    std::vector<double>& row = table.rows.emplace_back();
    for (const std::string_view cell : cells) {
      const std::optional<double> value = parse_number(cell);
      if (!value) reject(fmt::format("'{}' is not a number; correct it, or start the line with #", excerpt(cell)));
      row.push_back(*value);
    }
  }
  if (table.rows.empty()) reject_rows_among_headings(path, table);
  return table;
}

bool has_width(const Rows& rows, size_t width) {
  return !rows.empty() && std::ranges::all_of(rows, [&](const auto& row) { return row.size() == width; });
}

Affine affine_in(const Rows& rows) {
  const auto start_of = [&](int row) { return Vec3{rows[row][0], rows[row][1], rows[row][2]}; };
  return {{{start_of(0), start_of(1), start_of(2)}}, {rows[0][3], rows[1][3], rows[2][3]}};
}

}  // namespace twinvox
