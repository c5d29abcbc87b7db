#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <set>

#include "batch/batch.h"
#include "core/error.h"
#include "core/text.h"
#include "io/file/json.h"
#include "io/file/sheet.h"

namespace twinvox {
namespace {

/// How far down the row of column names may stand.
constexpr int most_title_rows = 100;

/// Letter case does not count, nor whether words are joined by blanks, hyphens or underscores.
std::string column_key(std::string_view name) {
  return fmt::format("{}", fmt::join(words(lower_case(name), " _-"), "_"));
}

std::vector<std::string> column_keys(const SheetRow& row) {
  std::vector<std::string> keys(row.cells.size());
  std::ranges::transform(row.cells, keys.begin(), column_key);
  return keys;
}

/// Braces around digits and commas are left alone, since regular expressions have those.
std::string filled(std::string_view word, const std::function<std::string(const std::string& column)>& cell_of) {
  std::string text;
  for (size_t close = 0; (close = word.find('}')) != std::string_view::npos; word.remove_prefix(close + 1)) {
    const size_t open = word.rfind('{', close);
    const std::string_view inner = open == std::string_view::npos ? "" : word.substr(open + 1, close - open - 1);
    if (inner.find_first_not_of("0123456789,") == std::string_view::npos) {
      text += word.substr(0, close + 1);
    } else {
      text += std::string(word.substr(0, open)) + cell_of(column_key(inner));
    }
  }
  return text + std::string(word);
}

std::vector<std::string> columns_named_in(const std::vector<std::string>& command) {
  std::vector<std::string> columns;
  for (const std::string& word : command) {
    filled(word, [&](const std::string& column) {
      if (std::ranges::count(columns, column) == 0) columns.push_back(column);
      return column;
    });
  }
  if (columns.empty()) throw InputError("the command names no column of the table; write one in braces, like {{name}}");
  return columns;
}

struct Sheet {
  SheetReader body;
  std::vector<std::string> columns;
  size_t width = 0;  ///< With the unnamed columns at the end.
};

/// The heading is the first row that holds every wanted column, under the separator that makes it widest.
Sheet find_heading(const Path& path, std::string_view text, const std::vector<std::string>& wanted) {
  std::vector<std::string> fewest_missing = wanted;
  std::optional<Sheet> widest;
  for (const char separator : {',', ';', '\t', '|'}) {
    SheetReader reader(text, separator);
    std::optional<SheetRow> row;
    for (int count = 0; count < most_title_rows && (row = reader.next()); ++count) {
      if (row->cells.front().starts_with('#')) row->cells.front().erase(0, 1);
      const std::vector<std::string> columns = column_keys(*row);
      std::vector<std::string> missing = wanted;
      std::erase_if(missing, [&](const std::string& column) { return std::ranges::count(columns, column) > 0; });
      if (missing.empty()) {
        if (!widest || row->width > widest->width) widest = Sheet{reader, columns, row->width};
        break;
      }
      if (missing.size() < fewest_missing.size()) fewest_missing = missing;
    }
  }
  if (widest) return *widest;
  throw InputError(
      "{} has no column '{}'; check the names in braces, and save the table as UTF-8 CSV with a row of names",
      path.string(), fmt::join(fewest_missing, "' or '"));
}

/// "1,5" is one and a half in much of the world, and a list of two to the options.
bool may_be_decimal_comma(const std::string& cell) {
  const std::vector<std::string_view> parts = words(cell, ",");
  return parts.size() == 2 && parse_number(parts[0]) && parts[1].find_first_not_of("0123456789") == std::string::npos &&
         cell.find('.') == std::string::npos;
}

NamedJob job_of_row(const SheetRow& row, const Sheet& sheet, const std::vector<std::string>& command,
                    const std::string& naming_column) {
  const std::vector<std::string>& columns = sheet.columns;
  const auto cell_in = [&](const std::string& column) {
    const size_t at = std::ranges::find(columns, column) - columns.begin();
    return at < row.cells.size() ? row.cells[at] : "";
  };
  NamedJob job{valid_utf8(cell_in(naming_column))};
  const auto checked_cell = [&](const std::string& column) {
    std::string cell = cell_in(column);
    if (cell.empty()) job.problem = fmt::format("the cell under '{}' is empty; fill it in", column);
    if (valid_utf8(cell) != cell)
      job.problem = fmt::format("the cell under '{}' is not UTF-8; save the table as UTF-8 CSV", column);
    if (may_be_decimal_comma(cell)) {
      job.problem =
          fmt::format("'{}' could be one number or two; use a decimal point, or a column for each", excerpt(cell));
    }
    return cell;
  };
  for (const std::string& word : command) job.args.push_back(filled(word, checked_cell));
  // A spreadsheet pads the heading to the width of a row with a note beside it.
  if (row.cells.size() > columns.size() && row.width != sheet.width)
    job.problem = "the row has more cells than there are columns; put quotes round a cell that holds the separator";
  return job;
}

}  // namespace

std::vector<NamedJob> read_job_table(const Path& path, const std::vector<std::string>& command) {
  const std::vector<std::string> wanted = columns_named_in(command);
  const std::string text = read_text(path, 256 * mebibyte);
  Sheet sheet = find_heading(path, text, wanted);
  const std::vector<std::string>& columns = sheet.columns;
  for (const std::string& column : wanted) {
    if (std::ranges::count(columns, column) > 1)
      throw InputError("{} has two columns named '{}'; rename one", path.string(), column);
  }
  const bool has_names = std::ranges::count(columns, "name") > 0;
  const std::string naming_column = has_names ? "name" : *std::ranges::find_first_of(columns, wanted);
  std::vector<NamedJob> jobs;
  std::set<std::string> names;
  for (std::optional<SheetRow> row; jobs.size() <= max_batch_jobs && (row = sheet.body.next());) {
    if (row->has_open_quote)
      throw InputError("{}, line {}: a quote is never closed; close it", path.string(), row->line);
    // Tables that were put together repeat their heading, but a lone cell may well equal its column's name.
    if (row->cells.front().starts_with("# ") || (columns.size() > 1 && column_keys(*row) == columns)) continue;
    NamedJob& job = jobs.emplace_back(job_of_row(*row, sheet, command, naming_column));
    if (job.name.empty() || !names.insert(job.name).second)
      job.name += fmt::format("{}line {}", job.name.empty() ? "" : ", ", row->line);
    if (!job.problem.empty()) job.problem = fmt::format("{}, line {}: {}", path.string(), row->line, job.problem);
  }
  return jobs;
}

}  // namespace twinvox
