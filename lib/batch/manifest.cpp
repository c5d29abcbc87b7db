#include "batch/batch.h"

#include "core/error.h"
#include "core/text.h"
#include "io/file/json.h"

namespace twinvox {
namespace {

constexpr int manifest_version = 1, manifest_depth = 16;
constexpr const char* manifest_form = R"({"version": 1, "jobs": [{"name": "a", "args": ["fdk", "-p", "..."]}]})";

/// The parser could tell too, but only in time that grows with the square of the number of jobs.
int nesting_of(std::string_view json) {
  int depth = 0, deepest = 0;
  bool is_quoted = false;
  for (size_t at = 0; at < json.size(); at += json[at] == '\\' ? 2 : 1) {
    if (json[at] == '"') is_quoted = !is_quoted;
    if (!is_quoted && (json[at] == '[' || json[at] == '{')) deepest = std::max(deepest, ++depth);
    if (!is_quoted && (json[at] == ']' || json[at] == '}')) --depth;
  }
  return deepest;
}

nlohmann::json parse_manifest(const Path& path) {
  const std::string text = read_text(path, 256 * mebibyte);
  if (nesting_of(text) > manifest_depth)
    throw InputError("{} is nested too deeply; write {}", path.string(), manifest_form);
  try {
    return nlohmann::json::parse(text);
  } catch (const Json::exception& error) {
    if (!trimmed(text).starts_with('{')) {
      throw InputError("{} is no JSON manifest. A table needs a command, as in 'twinvox batch {} -- fdk -p {{folder}}'",
                       path.string(), path.filename().string());
    }
    const std::string_view cause = error.what();
    throw InputError("{} is not valid JSON: {}. Correct it", path.string(),
                     cause.substr(cause.find("] ") + 2).substr(0, 200));
  }
}

/// A field that this version does not know might have been meant to change a result.
std::string stray_field(const nlohmann::json& object, std::string_view first, std::string_view second) {
  for (const auto& field : object.items()) {
    if (field.key() != first && field.key() != second && field.key() != "comment")
      return fmt::format(R"("{}" is no field; use "{}", "{}" and "comment")", excerpt(field.key()), first, second);
  }
  return "";
}

NamedJob listed_job(const nlohmann::json& entry, const std::string& place) {
  if (!entry.is_object() || !entry.contains("name") || !entry["name"].is_string())
    throw InputError(R"({} has no "name" in quotes; write {})", place, manifest_form);
  NamedJob job{.name = entry["name"], .problem = stray_field(entry, "name", "args")};
  const auto args = entry.find("args");
  const auto is_word = [](const nlohmann::json& word) { return word.is_string() || word.is_number(); };
  if (args == entry.end() || !args->is_array() || !std::all_of(args->begin(), args->end(), is_word)) {
    job.problem = R"("args" must list the words of a command, as in ["fdk", "-p", "scan"])";
  } else {
    for (const nlohmann::json& word : *args)
      job.args.push_back(word.is_string() ? word.get<std::string>() : word.dump());
  }
  if (!job.problem.empty()) job.problem = place + ": " + job.problem;
  return job;
}

}  // namespace

std::vector<NamedJob> read_manifest(const Path& path) {
  const nlohmann::json manifest = parse_manifest(path);
  if (!manifest.is_object() || !manifest.contains("version") || !manifest["version"].is_number())
    throw InputError(R"({} has no "version" number; write {})", path.string(), manifest_form);
  if (manifest["version"] != manifest_version) {
    throw InputError("{} has version {}, and this twinvox reads version {}; correct it, or use a newer twinvox",
                     path.string(), manifest["version"].dump(), manifest_version);
  }
  if (!manifest.contains("jobs") || !manifest["jobs"].is_array())
    throw InputError(R"({} has no list of "jobs"; write {})", path.string(), manifest_form);
  if (const std::string stray = stray_field(manifest, "version", "jobs"); !stray.empty())
    throw InputError("{}: {}", path.string(), stray);
  std::vector<NamedJob> jobs;
  for (const nlohmann::json& entry : manifest["jobs"])
    jobs.push_back(listed_job(entry, fmt::format("{}, job {}", path.string(), jobs.size() + 1)));
  return jobs;
}

}  // namespace twinvox
