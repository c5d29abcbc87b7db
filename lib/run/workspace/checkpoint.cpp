#include "run/workspace/checkpoint.h"

#include <sys/stat.h>

#include "core/error.h"
#include "core/text.h"
#include "io/file/file.h"
#include "io/file/json.h"
#include "run/workspace/claim.h"

namespace twinvox {
namespace {

namespace fs = std::filesystem;
using Texts = std::map<std::string, std::string>;

constexpr int format_version = 1;

Path file_in(const Workspace& workspace) { return workspace.folder() / "checkpoint.json"; }

/// A name that the two do not agree on. Both have been through JSON, which mends names that are not UTF-8.
std::optional<std::string> first_difference(const nlohmann::json& stored, const Texts& current) {
  const Texts before = stored.get<Texts>(),
              now = nlohmann::json::parse(json_text(nlohmann::json(current))).get<Texts>();
  const auto [old_entry, new_entry] = std::ranges::mismatch(before, now);
  if (old_entry == before.end() && new_entry == now.end()) return std::nullopt;
  if (old_entry == before.end() || new_entry == now.end())
    return (old_entry == before.end() ? new_entry : old_entry)->first;
  return std::min(old_entry->first, new_entry->first);
}

}  // namespace

// The change time moves even when a copy keeps the modification time.
std::string stamp_of(const Path& path) {
  struct stat status{};
  stat(path.c_str(), &status);
  return fmt::format("{} bytes, modified {}.{:09}, changed {}.{:09}", status.st_size, status.st_mtim.tv_sec,
                     status.st_mtim.tv_nsec, status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
}

Checkpoint::Checkpoint(Workspace workspace, Job& job, Texts settings)
    : workspace_(std::move(workspace)), job_(job), settings_(std::move(settings)) {
  for (const Path& input : job.inputs) inputs_[resolved(input).string()] = stamp_of(input);
  // A finding named chosen_OPTION is a value that the run gave an option by itself, and another release may not.
  constexpr std::string_view chosen = "chosen_";
  for (const auto& [name, value] : job.findings.details) {
    const auto* text = std::get_if<std::string>(&value);
    if (text != nullptr && name.starts_with(chosen)) settings_[name.substr(chosen.size())] = *text;
  }
}

RangeSet Checkpoint::load(Monitor& monitor) {
  if (!fs::exists(file_in(workspace_))) return {};
  RangeSet finished;
  std::optional<std::string> obstacle;
  try {
    obstacle = read(finished, monitor);
  } catch (const Json::exception&) {
    obstacle = "its checkpoint.json is damaged";
  }
  if (!obstacle) return finished;
  monitor.warn(fmt::format("starting over instead of resuming from {}: {}", workspace_.folder().string(), *obstacle));
  checked_.clear();
  earlier_warnings_.clear();
  return {};
}

std::optional<std::string> Checkpoint::read(RangeSet& finished, Monitor& monitor) {
  const Outline& outline = job_.outline();
  const auto stored = nlohmann::json::parse(File::open_to_read(file_in(workspace_)).read_start(gibibyte));
  if (stored.at("format_version").get<int>() > format_version) {
    throw InputError("{} was made by a newer twinvox; resume with that one, or delete the folder",
                     workspace_.folder().string());
  }
  if (const auto name = first_difference(stored.at("settings"), settings_)) return "--" + *name + " has changed";
  if (const auto name = first_difference(stored.at("inputs"), inputs_)) return *name + " has changed";
  if (stored.at("units") != outline.units) return "the size of the job has changed";
  const auto units_in = [&](const auto& entry) { return intersection({entry.at(0), entry.at(1)}, {0, outline.units}); };
  for (const auto& entry : stored.at("finished")) finished.add(units_in(entry));
  if (finished.count() == 0) return std::nullopt;
  earlier_warnings_ = stored.value("warnings", std::vector<std::string>());
  const bool has_checksums = stored.contains("checksums");
  if (!has_checksums && job_.findings.corrects_first_release)
    return "it is from an earlier twinvox, which computed this input otherwise";

  try {
    if (!job_.resume(finished, job_.store())) return "its files are incomplete or damaged";
    if (!has_checksums) return std::nullopt;
    for (const auto& entry : stored.at("checksums")) {
      const CheckedUnits part{units_in(entry), entry.at(2)};
      if (!part.units.empty() && job_.checksum(part.units) == part.checksum) checked_.push_back(part);
    }
  } catch (const InputError&) {
    return "its files are incomplete or damaged";
  }
  if (checked_units().ranges() == finished.ranges()) return std::nullopt;
  finished = checked_units();
  if (outline.share_granule == 0 || finished.count() == 0) return "its files are damaged";
  monitor.warn(fmt::format("part of the work in {} is damaged, and is done again", workspace_.folder().string()));
  return std::nullopt;
}

RangeSet Checkpoint::checked_units() const {
  RangeSet units;
  for (const CheckedUnits& part : checked_) units.add(part.units);
  return units;
}

void Checkpoint::save(const RangeSet& finished, std::span<const std::string> warnings) {
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(workspace_.folder())) {
    // A worker may rename or remove a file of its own meanwhile. Records are flushed as they are saved.
    if (!Claim::owns(entry) && entry.path().extension() != FileStore::extension) sync_if_present(entry.path());
  }
  nlohmann::json ranges = nlohmann::json::array(), checksums = ranges;
  const RangeSet checked = checked_units();
  for (const Range range : finished.ranges()) {
    ranges.push_back({range.begin, range.end});
    for (const Range units : checked.missing_from(range)) checked_.push_back({units, job_.checksum(units)});
  }
  for (const auto& [units, checksum] : checked_) checksums.push_back({units.begin, units.end, checksum});
  const nlohmann::json stored{{"format_version", format_version},
                              {"version", TWINVOX_VERSION},
                              {"settings", settings_},
                              {"inputs", inputs_},
                              {"units", job_.outline().units},
                              {"finished", ranges},
                              {"checksums", checksums},
                              {"warnings", std::vector(warnings.begin(), warnings.end())}};
  write_atomically(file_in(workspace_), json_text(stored));
}

}  // namespace twinvox
