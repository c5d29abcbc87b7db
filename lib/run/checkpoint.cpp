#include "run/checkpoint.h"

#include <sys/stat.h>

#include "core/error.h"
#include "core/text.h"
#include "io/file.h"
#include "io/json.h"

namespace twinvox {
namespace {

namespace fs = std::filesystem;
using Texts = std::map<std::string, std::string>;

constexpr int format_version = 1;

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

Checkpoint::Checkpoint(Workspace workspace, const JobOutline& outline, Texts settings)
    : workspace_(std::move(workspace)), units_(outline.units), settings_(std::move(settings)) {
  for (const Path& input : outline.inputs) inputs_[resolved(input).string()] = stamp_of(input);
}

RangeSet Checkpoint::load(Monitor& monitor) const {
  const Path path = workspace_.folder() / "checkpoint.json";
  if (!fs::exists(path)) return {};
  const auto start_over = [&](const std::string& reason) {
    monitor.warn(fmt::format("starting over instead of resuming from {}: {}", workspace_.folder().string(), reason));
    return RangeSet();
  };
  try {
    const auto stored = nlohmann::json::parse(File::open_to_read(path).read_start(gibibyte));
    if (stored.at("format_version") > format_version) {
      throw InputError("{} was made by a newer twinvox; resume with that one, or delete the folder",
                       workspace_.folder().string());
    }
    if (const auto name = first_difference(stored.at("settings"), settings_))
      return start_over("--" + *name + " has changed");
    if (const auto name = first_difference(stored.at("inputs"), inputs_)) return start_over(*name + " has changed");
    if (stored.at("units") != units_) return start_over("the size of the job has changed");
    RangeSet finished;
    for (const auto& range : stored.at("finished")) finished.add(intersection({range.at(0), range.at(1)}, {0, units_}));
    return finished;
  } catch (const Json::exception&) {
    return start_over("its checkpoint.json is damaged");
  }
}

void Checkpoint::save(const RangeSet& finished) const {
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(workspace_.folder())) {
    // A worker may rename or remove a file of its own meanwhile.
    if (entry.path().filename() != "lock") sync_if_present(entry.path());
  }
  nlohmann::json ranges = nlohmann::json::array();
  for (const Range range : finished.ranges()) ranges.push_back({range.begin, range.end});
  const nlohmann::json stored{{"format_version", format_version},
                              {"version", TWINVOX_VERSION},
                              {"settings", settings_},
                              {"inputs", inputs_},
                              {"units", units_},
                              {"finished", ranges}};
  write_atomically(workspace_.folder() / "checkpoint.json", json_text(stored));
}

}  // namespace twinvox
