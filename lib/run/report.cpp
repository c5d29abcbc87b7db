#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/text.h"
#include "io/file/file.h"
#include "io/file/json.h"
#include "report/page.h"
#include "run/execution.h"

namespace twinvox {

std::string report_of(const RunRecord& record, const RunOptions& options, const std::vector<Path>& outputs) {
  const Place& last = record.pieces.back().place;
  Json report{{"format_version", 1},
              {"version", TWINVOX_VERSION},
              {"command", options.command_line},
              {"backend", last.backend},
              {"device", last.device},
              {"threads", options.threads},
              {"seconds", record.seconds},
              {"stages", record.stage_seconds},
              {"peak_memory", {{"host_bytes", record.peak_memory.host}, {"gpu_bytes", record.peak_memory.device}}},
              {"fallbacks", Json::array()},
              {"pieces", Json::array()},
              {"warnings", record.findings.warnings},
              {"details", Json::object()},
              {"outputs", std::vector<std::string>(outputs.begin(), outputs.end())}};
  for (const auto& [fault, device, reaction] : record.fallbacks) {
    report["fallbacks"].push_back({{"kind", name_of(fault.kind)},
                                   {"device", device},
                                   {"stage", fault.stage},
                                   {"cause", fault.cause},
                                   {"remedy", fault.remedy},
                                   {"action", name_of(reaction)}});
  }
  for (const auto& [place, units] : record.pieces) {
    report["pieces"].push_back(
        {{"backend", place.backend}, {"device", place.device}, {"first", units.begin}, {"count", units.size()}});
  }
  for (const auto& detail : record.findings.details) {
    std::visit([&](const auto& value) { report["details"][detail.first] = value; }, detail.second);
  }
  return json_text(report);
}

void describe_run_in(const Path& page, const RunRecord& record, const RunOptions& options) {
  using namespace report;
  Html warnings;
  for (const std::string& warning : record.findings.warnings) warnings += notice("Warning: " + warning, Tone::doubtful);

  std::vector<std::string> places, fallbacks;
  for (const auto& [place, units] : record.pieces) {
    const std::string name =
        place.device.empty() ? "an earlier run" : fmt::format("{} ({})", place.backend, place.device);
    if (std::ranges::count(places, name) == 0) places.push_back(name);
  }
  std::ranges::transform(record.fallbacks, back_inserter(fallbacks), &Fallback::description);
  Html facts = html("<tr><th>Computed by</th><td>{}</td></tr><tr><th>Time</th><td>{:.2f} s</td></tr>",
                    fmt::format("{}", fmt::join(places, "; ")), record.seconds);
  if (!fallbacks.empty()) facts += html("<tr><th>Fallbacks</th><td>{}</td></tr>", bullets(fallbacks));
  facts += html("<tr><th>Command</th><td><code>twinvox {}</code></td></tr>", shell_words(options.command_line));

  std::string text = File::open_to_read(page).read_start(gibibyte);
  fill_slot(text, Slot::warnings, warnings);
  fill_slot(text, Slot::run, html("<h2>The run</h2>\n<div class='sheet facts'><table>{}</table></div>\n", facts));
  write_atomically(page, text);
}

}  // namespace twinvox
