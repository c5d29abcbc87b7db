#include "batch/summary.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "core/text.h"
#include "io/file/json.h"
#include "run/interrupts.h"

namespace twinvox::batch {
namespace {

constexpr size_t fewest_to_judge = 5;

double interpolated_quantile(std::vector<double> values, double share) {
  std::ranges::sort(values);
  const double at = share * static_cast<double>(values.size() - 1);
  return std::lerp(values[std::lround(std::floor(at))], values[std::lround(std::ceil(at))], at - std::floor(at));
}

void judge(Spread& spread) {
  std::vector<double> values;
  values.reserve(spread.values.size());
  for (const auto& entry : spread.values) values.push_back(entry.second);
  spread.median = interpolated_quantile(values, 0.5);
  if (values.size() < fewest_to_judge) return;
  for (double& value : values) value = std::abs(value - spread.median);
  // Of normal values, half lie within 0.67 deviations and three quarters within 1.15. The second serves for counts,
  // of which half may be equal. Where even three quarters are, as in a protocol, any other value stands out.
  const double half = interpolated_quantile(values, 0.5), most = interpolated_quantile(values, 0.75);
  const double deviation = half > 0 ? half / 0.6745 : most / 1.1503;
  const double limit = std::max(3.5 * deviation, (deviation > 0 ? 0.1 : 1e-6) * std::abs(spread.median));
  for (const auto& [row, value] : spread.values) {
    if (std::abs(value - spread.median) > limit) spread.unusual.insert(row);
  }
}

constexpr int summary_version = 1;

Json summary_fields(const Row& row, const std::vector<std::string>& unusual, const Folder& folder) {
  const Outcome& outcome = row.outcome;
  const bool was_compared = outcome.verdict == Verdict::agree || outcome.verdict == Verdict::disagree;
  return {{"name", row.name},
          {"command", row.command},
          {"status", name_of(outcome.status)},
          {"exit_code", outcome.status == Status::pending ? Json() : Json(outcome.exit_code)},
          {"backend", outcome.backend},
          {"device", outcome.device},
          {"fallbacks", outcome.fallbacks},
          {"seconds", outcome.seconds > 0 ? Json(outcome.seconds) : Json()},
          {"verified", name_of(outcome.verdict)},
          {"backend_difference", was_compared ? Json(outcome.backend_difference) : Json()},
          {"unusual", unusual},
          {"warnings", outcome.warnings},
          {"message", outcome.message},
          {"output", outcome.output},
          {"log", folder.log(row.name).string()}};
}

std::string csv_cell(const Json& value) {
  if (value.is_null()) return "";
  if (value.is_number()) {
    const double number = value;
    return fmt::format("{:.{}g}", number, number == std::floor(number) ? 15 : 6);
  }
  return csv_text(value.is_array() ? fmt::format("{}", fmt::join(value.get<std::vector<std::string>>(), "; "))
                                   : value.get<std::string>());
}

std::string summary_csv(const Json& jobs) {
  std::set<std::string> figures;
  for (const Json& job : jobs) {
    for (const auto& figure : job["figures"].items()) figures.insert(figure.key());
  }
  std::string text;
  for (const Json& job : jobs) {
    std::vector<std::string> names, cells;
    for (const auto& field : job.items()) {
      if (field.key() == "figures") continue;
      names.push_back(field.key());
      cells.push_back(csv_cell(field.value()));
    }
    for (const std::string& figure : figures) {
      names.push_back(csv_text(figure));
      cells.push_back(csv_cell(job["figures"].value(figure, Json())));
    }
    if (text.empty()) text = fmt::format("{}\n", fmt::join(names, ","));
    text += fmt::format("{}\n", fmt::join(cells, ","));
  }
  return text;
}

std::string remarks_on(const Outcome& outcome, const std::vector<std::string>& unusual) {
  std::vector<std::string> remarks;
  if (!outcome.message.empty()) remarks.push_back(outcome.message);
  if (lost_a_gpu(outcome)) remarks.push_back(fmt::format("fell back ({})", fmt::join(outcome.fallbacks, ", ")));
  if (outcome.verdict == Verdict::agree)
    remarks.push_back(fmt::format("backends agree to {:.1e}", outcome.backend_difference));
  if (outcome.verdict == Verdict::no_gpu) remarks.emplace_back("not verified: no usable GPU");
  if (!outcome.warnings.empty()) remarks.push_back(fmt::format("warnings: {}", outcome.warnings.size()));
  if (!unusual.empty()) remarks.push_back(fmt::format("unusual {}", fmt::join(unusual, ", ")));
  return fmt::format("{}", fmt::join(remarks, "; "));
}

}  // namespace

std::vector<Spread> spreads_of(const std::vector<Row>& rows) {
  std::map<std::pair<std::string, std::string>, std::map<size_t, double>> groups;
  for (size_t row = 0; row < rows.size(); ++row) {
    if (rows[row].command.ends_with(" slab")) continue;  // Parts of one object have no reason to be alike.
    for (const auto& [figure, value] : rows[row].outcome.figures) groups[{rows[row].command, figure}][row] = value;
  }
  std::vector<Spread> spreads;
  for (auto& [key, values] : groups) judge(spreads.emplace_back(Spread{key.first, key.second, std::move(values)}));
  return spreads;
}

std::vector<std::vector<std::string>> unusual_figures(const std::vector<Spread>& spreads, size_t rows) {
  std::vector<std::vector<std::string>> figures(rows);
  for (const Spread& spread : spreads) {
    for (const size_t row : spread.unusual) figures[row].push_back(spread.figure);
  }
  return figures;
}

bool lost_a_gpu(const Outcome& outcome) {
  return std::ranges::any_of(outcome.fallbacks,
                             [](const std::string& fallback) { return !fallback.starts_with("no_"); });
}

std::string csv_text(std::string text) {
  const std::string_view start = trimmed(text).substr(0, 1);
  if (start.find_first_of("=+-@") == 0) text.insert(0, "'");
  if (text.find_first_of(",;\"\t\r\n") == std::string::npos) return text;
  std::string quoted = "\"";
  for (size_t at = 0; at < text.size(); ++at) {
    quoted.append(text[at] == '"' ? 2 : 1, text[at]);
    // A spreadsheet that expects semicolons or tabs starts a cell at each, and a row at each line break, whatever the
    // quotes say. It drops quotes at the start of a cell.
    const bool splits = std::string_view(";\t\r\n").find(text[at]) != std::string_view::npos;
    if (splits && text.find_first_of("=+-@\"", at) == at + 1) quoted += ' ';
  }
  return quoted + '"';
}

void write_summary(const std::vector<Row>& rows, const Folder& folder, const Path& page) {
  const std::vector<std::vector<std::string>> unusual = unusual_figures(spreads_of(rows), rows.size());
  Json summary{{"format_version", summary_version}, {"version", TWINVOX_VERSION}, {"jobs", Json::array()}};
  for (size_t index = 0; index < rows.size(); ++index) {
    summary["jobs"].emplace_back(summary_fields(rows[index], unusual[index], folder))["figures"] =
        rows[index].outcome.figures;
  }
  const auto held = hold_interrupts();
  write_atomically(folder.path / "summary.json", json_text(summary));
  write_atomically(folder.path / "summary.csv", summary_csv(summary["jobs"]));
  if (!page.empty()) write_atomically(page, summary_page(rows, folder, page));
}

ExitCode announce(const std::vector<Row>& rows, bool only_trouble, const char* pending) {
  const std::vector<std::vector<std::string>> unusual = unusual_figures(spreads_of(rows), rows.size());
  size_t width = 3;
  for (const Row& row : rows) width = std::max(width, std::min<size_t>(row.name.size(), 40));
  const auto print = [&](const auto&... cells) {
    const std::string line = printable(fmt::format("{0:<{5}}  {1:<7}  {2:<7}  {3:>8}  {4}", cells..., width));
    fmt::print("{}\n", line.substr(0, line.find_last_not_of(' ') + 1));
  };
  if (!only_trouble) print("job", "status", "backend", "seconds", "remarks");
  ExitCode worst = ExitCode::done;
  std::map<std::string, int> counts;
  for (size_t index = 0; index < rows.size(); ++index) {
    const Outcome& outcome = rows[index].outcome;
    const std::string status = outcome.status == Status::pending ? pending : name_of(outcome.status);
    ++counts[status];
    worst = std::max(worst, outcome.exit_code);
    if (only_trouble && outcome.exit_code == ExitCode::done) continue;
    print(rows[index].name, status, outcome.backend, outcome.seconds > 0 ? fmt::format("{:.2f}", outcome.seconds) : "",
          remarks_on(outcome, unusual[index]));
  }
  std::vector<std::string> totals;
  totals.reserve(counts.size());
  for (const auto& [status, count] : counts) totals.push_back(fmt::format("{} {}", count, status));
  if (!only_trouble || worst != ExitCode::done) fmt::print("{}\n", fmt::join(totals, ", "));
  return worst;
}

std::vector<Row> rows_of_submission(const Folder& folder) {
  std::optional<Submission> submission = stored_in<Submission>(folder.submission());
  if (!submission) throw InputError("cannot read {}; run the batch again", folder.submission().string());
  const Outcome cut_short =
      failed({ExitCode::failed, fmt::format("Slurm ended it early, and {} may say why; run the batch again to continue",
                                            folder.slurm().string())});
  for (Row& row : submission->rows) {
    if (row.outcome.status == Status::pending)
      row.outcome = stored_in<Outcome>(folder.outcome(row.name)).value_or(cut_short);
  }
  return submission->rows;
}

}  // namespace twinvox::batch
