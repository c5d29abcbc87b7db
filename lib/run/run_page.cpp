#include <fmt/format.h>

#include "core/text.h"
#include "io/file/file.h"
#include "report/page.h"
#include "run/report.h"
#include "run/shell_words.h"

namespace twinvox {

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
  fallbacks.reserve(record.fallbacks.size());
  for (const Fallback& fallback : record.fallbacks)
    fallbacks.push_back((fallback.device.empty() ? "" : "on " + fallback.device + ", ") + describe(fallback.fault));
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
