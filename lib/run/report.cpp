#include "run/report.h"
#include "io/file/json.h"

namespace twinvox {

std::string report_of(const RunRecord& record, const RunOptions& options,
                      const std::vector<std::filesystem::path>& outputs) {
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

}  // namespace twinvox
