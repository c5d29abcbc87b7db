#include <fmt/format.h>
#include <fmt/ranges.h>

#include "batch/summary.h"
#include "report/page.h"
#include "report/pictures.h"

namespace twinvox::batch {
namespace {

using namespace report;

std::string label_of_figure(std::string figure) {
  std::ranges::replace(figure, '_', ' ');
  return figure;
}

bool varies(const Spread& spread) {
  return std::ranges::any_of(spread.values, [&](const auto& entry) { return entry.second != spread.median; });
}

class SummaryPage {
 public:
  SummaryPage(const std::vector<Row>& rows, const Folder& folder, const Path& path)
      : rows_(rows),
        folder_(folder),
        beside_(resolved(path).parent_path()),
        spreads_(spreads_of(rows)),
        page_("Batch", folder.path.parent_path().filename() / folder.path.stem()) {
    add_tiles();
    add_attention();
    std::vector<std::string> commands;
    for (const Row& row : rows) {
      if (!row.command.empty() && std::ranges::count(commands, row.command) == 0) commands.push_back(row.command);
    }
    for (const std::string& command : commands) add_command(command);
  }

  std::string text() const { return page_.text(); }

 private:
  /// Relative, so that the study's folder can move.
  Html link(const Path& file, const std::string& label) const {
    std::string address = "./";
    for (const unsigned char letter : file.lexically_relative(beside_).string()) {
      const bool is_plain = std::isalnum(letter) != 0 || std::string_view("/.-_").find(letter) != std::string::npos;
      address += is_plain ? std::string(1, letter) : fmt::format("%{:02X}", letter);
    }
    return html("<a href='{}'>{}</a>", address, label);
  }

  Html leading_cells(const Row& row) const {
    const Outcome& outcome = row.outcome;
    const Tone tone = outcome.succeeded() ? Tone::good : outcome.status == Status::failed ? Tone::bad : Tone::doubtful;
    return html("<td>{}</td><td>{}</td><td>{}</td>",
                outcome.page.empty() ? html("{}", row.name) : link(outcome.page, row.name),
                badge(name_of(outcome.status), tone), link(folder_.log(row.name), "log"));
  }

  void add_tiles() {
    const auto count = [&](auto&& holds) { return std::ranges::count_if(rows_, holds, &Row::outcome); };
    const auto with = [&](Status status) { return count([&](const Outcome& job) { return job.status == status; }); };
    const auto failures = with(Status::failed) + with(Status::blocked);
    const auto unusual =
        std::ranges::count_if(unusual_figures(spreads_, rows_.size()), [](const auto& all) { return !all.empty(); });
    const auto fallbacks = count(lost_a_gpu);
    page_.tiles(
        {{"Finished", fmt::format("{} of {}", with(Status::done) + with(Status::skipped), rows_.size()),
          fmt::format("{} of them in earlier runs", with(Status::skipped)), failures == 0 ? Tone::good : Tone::plain},
         {"Failed", std::to_string(failures), "or blocked by a failure", failures > 0 ? Tone::bad : Tone::plain},
         {"Unusual", std::to_string(unusual), "far from the others in a figure",
          unusual > 0 ? Tone::doubtful : Tone::plain},
         {"On a GPU", std::to_string(count([](const Outcome& job) { return job.backend == "cuda"; })),
          fmt::format("{} fell back", fallbacks), fallbacks > 0 ? Tone::doubtful : Tone::plain}});
    if (const auto sampled = count([](const Outcome& job) { return job.verdict != Verdict::none; }); sampled > 0) {
      const auto agreed = count([](const Outcome& job) { return job.verdict == Verdict::agree; });
      page_.tiles({{"Verified", fmt::format("{} of {}", agreed, sampled), "agree on both backends",
                    agreed == sampled ? Tone::good : Tone::bad}});
    }
  }

  std::vector<std::string> warnings_about(size_t row) const {
    const Outcome& outcome = rows_[row].outcome;
    std::vector<std::string> warnings;
    if (!outcome.succeeded()) warnings.push_back(outcome.message);
    for (const Spread& spread : spreads_) {
      if (!spread.unusual.contains(row)) continue;
      warnings.push_back(fmt::format("{} is {}, and the median {}", label_of_figure(spread.figure),
                                     rounded(spread.values.at(row)), rounded(spread.median)));
    }
    if (lost_a_gpu(outcome)) warnings.push_back(fmt::format("fell back ({})", fmt::join(outcome.fallbacks, ", ")));
    if (outcome.verdict == Verdict::no_gpu) warnings.emplace_back("not verified: no usable GPU");
    warnings.insert(warnings.end(), outcome.warnings.begin(), outcome.warnings.end());
    return warnings;
  }

  void add_attention() {
    std::vector<Html> listed;
    for (const bool succeeded : {false, true}) {
      for (size_t row = 0; row < rows_.size(); ++row) {
        const std::vector<std::string> warnings = warnings_about(row);
        if (rows_[row].outcome.succeeded() == succeeded && !warnings.empty())
          listed.push_back(leading_cells(rows_[row]) += cell(bullets(warnings)));
      }
    }
    if (listed.empty()) return page_.add(notice("No job failed, warned or stands out.", Tone::good));
    page_.section("Jobs to look at");
    page_.add(table({"Job", "Status", "", "Why"}, listed));
  }

  Html spread_card(const Spread& spread) const {
    std::vector<Dot> dots;
    dots.reserve(spread.values.size());
    for (const auto& [row, value] : spread.values)
      dots.push_back({rows_[row].name, value, spread.unusual.contains(row)});
    return card(label_of_figure(spread.figure), dot_chart(dots));
  }

  Html job_row(size_t row, const std::vector<const Spread*>& figures) const {
    const Outcome& outcome = rows_[row].outcome;
    Html cells = leading_cells(rows_[row]);
    cells += cell(outcome.backend + (outcome.verdict == Verdict::agree ? ", verified" : ""));
    cells += outcome.seconds > 0 ? number_cell(outcome.seconds) : cell("");
    for (const Spread* spread : figures) {
      cells += spread->values.contains(row)
                   ? number_cell(spread->values.at(row), spread->unusual.contains(row) ? Tone::doubtful : Tone::plain)
                   : cell("");
    }
    return cells;
  }

  void add_command(const std::string& command) {
    std::vector<const Spread*> figures;
    std::vector<std::string> headings{"Job", "Status", "", "Backend", "Seconds"}, constants;
    std::vector<Html> charts, listed;
    for (const Spread& spread : spreads_) {
      if (spread.command != command) continue;
      if (!varies(spread)) {
        constants.push_back(fmt::format("{} {}", label_of_figure(spread.figure), rounded(spread.median)));
        continue;
      }
      figures.push_back(&spread);
      headings.push_back(label_of_figure(spread.figure));
      charts.push_back(spread_card(spread));
    }
    for (size_t row = 0; row < rows_.size(); ++row) {
      if (rows_[row].command == command) listed.push_back(job_row(row, figures));
    }
    page_.section("Jobs of " + command,
                  constants.empty() ? "" : fmt::format("The same in all: {}.", fmt::join(constants, ", ")));
    page_.columns(charts);
    page_.add(table(headings, listed, 4));
  }

  const std::vector<Row>& rows_;
  const Folder& folder_;
  Path beside_;
  std::vector<Spread> spreads_;
  Page page_;
};

}  // namespace

std::string summary_page(const std::vector<Row>& rows, const Folder& folder, const Path& page) {
  return SummaryPage(rows, folder, page).text();
}

}  // namespace twinvox::batch
