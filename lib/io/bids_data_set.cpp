#include "io/bids_data_set.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/error.h"
#include "core/text.h"
#include "io/bids.h"
#include "io/fsl_image.h"
#include "io/json.h"

namespace twinvox {
namespace {

constexpr const char* description_name = "dataset_description.json";

template <typename Wanted>
std::vector<Path> entries_of(const Path& folder, Wanted is_wanted) {
  std::vector<Path> found;
  if (!std::filesystem::is_directory(folder)) return found;
  for (const Path& entry : std::filesystem::directory_iterator(folder)) {
    if (is_wanted(entry.filename().string())) found.push_back(entry);
  }
  std::ranges::sort(found);
  return found;
}

std::vector<Path> folders_in(const Path& folder, const char* prefix) {
  return entries_of(folder,
                    [&](const std::string& name) { return name.starts_with(prefix) && is_directory(folder / name); });
}

/// The magnitude images with this last word.
std::vector<Path> images_in(const Path& folder, const char* suffix) {
  return entries_of(folder, [&](const std::string& name) {
    const std::string stem = without_image_extension(name);
    const bool is_magnitude = stem.find("_part-") == std::string::npos || stem.find("_part-mag") != std::string::npos;
    return stem != name && stem.starts_with("sub-") && stem.ends_with(suffix) && is_magnitude;
  });
}

/// Where the images lie does not count: a series that was planned anew must fail its job, and not go unused.
bool has_matrix_of(const Path& file, const Path& other) {
  const Lattice own = FslImage(file).lattice(), wanted = FslImage(other).lattice();
  return own.size == wanted.size && std::abs(own.spacing.x / wanted.spacing.x - 1) < 0.01;
}

/// One that names no series is taken to serve all that have its matrix.
bool is_meant_for(const Path& reversed, const std::vector<Path>& all_series) {
  const Sidecar own = read_sidecars(reversed);
  if (own.intended_for.empty() && own.field_identifiers.empty()) return has_matrix_of(reversed, all_series.front());
  const auto names_it = [&](const std::vector<std::string>& identifiers) {
    return std::ranges::find_first_of(identifiers, own.field_identifiers) != identifiers.end();
  };
  return std::ranges::any_of(all_series, [&](const Path& series) {
    const Sidecar sidecar = read_sidecars(series);
    return names_it(sidecar.field_sources) || names_it(sidecar.field_identifiers) ||
           std::ranges::any_of(own.intended_for, [&](const Path& named) {
             return without_image_extension(named.filename()) == without_image_extension(series.filename());
           });
  });
}

std::string shared_entities(const std::vector<Path>& series) {
  const auto has = [](const Path& file, std::string_view entity) {
    return std::ranges::count(words(file.filename().native(), "_"), entity) > 0;
  };
  const std::string first = series.front().filename();
  std::vector<std::string_view> entities = words(first, "_");
  entities.pop_back();
  std::erase_if(entities, [&](std::string_view entity) {
    return !std::ranges::all_of(series, [&](const Path& file) { return has(file, entity); });
  });
  return fmt::format("{}", fmt::join(entities, "_"));
}

std::vector<BidsSession> grouped_by_matrix(const Path& session_folder) {
  std::vector<BidsSession> groups;
  for (const Path& file : images_in(session_folder / "dwi", "_dwi")) {
    const auto group = std::ranges::find_if(
        groups, [&](const BidsSession& known) { return has_matrix_of(file, known.series.front()); });
    (group == groups.end() ? groups.emplace_back() : *group).series.push_back(file);
  }
  for (BidsSession& group : groups) {
    const std::vector<Path> own = group.series;
    group.name = shared_entities(own);
    if (std::ranges::count(groups, group.name, &BidsSession::name) > 1) group.name = shared_entities({own.front()});
    for (const Path& file : images_in(session_folder / "fmap", "_epi")) {
      if (is_meant_for(file, own)) group.series.push_back(file);
    }
  }
  return groups;
}

std::vector<Path> subject_folders(const Path& data_set, const std::vector<std::string>& subjects) {
  if (subjects.empty()) return folders_in(data_set, "sub-");
  std::vector<Path> folders;
  for (const std::string& label : subjects) {
    const Path folder = data_set / (label.starts_with("sub-") ? label : "sub-" + label);
    if (!is_directory(folder)) throw InputError("--subjects: there is no folder {}; check the label", folder.string());
    if (std::ranges::count(folders, folder) == 0) folders.push_back(folder);
  }
  return folders;
}

}  // namespace

std::vector<BidsSession> find_diffusion_sessions(const Path& data_set, const std::vector<std::string>& subjects) {
  std::vector<BidsSession> sessions;
  for (const Path& subject : subject_folders(data_set, subjects)) {
    std::vector<Path> folders = folders_in(subject, "ses-");
    folders.insert(folders.begin(), subject);
    for (const Path& folder : folders) {
      const Path below = folder == subject ? subject.filename() : subject.filename() / folder.filename();
      const size_t first = sessions.size();
      try {
        std::ranges::copy(grouped_by_matrix(folder), std::back_inserter(sessions));
      } catch (const InputError& error) {
        sessions.push_back(
            {.name = fmt::format("{}", fmt::join(words(below.native(), "/"), "_")), .problem = error.what()});
      }
      for (BidsSession& session : std::span(sessions).subspan(first)) session.folder = below / "dwi";
    }
  }
  if (sessions.empty()) {
    throw InputError("{} holds no sub-*/dwi/*_dwi.nii.gz, with or without sessions; name the top of a BIDS data set",
                     data_set.string());
  }
  return sessions;
}

void check_derivatives_folder(const Path& folder) {
  if (exists(folder) && !is_directory(folder))
    throw InputError("{} is a file; name a folder for the derivatives", folder.string());
  if (!exists(folder / description_name)) return;
  const Json description = Json::parse(read_text(folder / description_name, 64 * mebibyte), nullptr, false);
  const Json::json_pointer maker("/GeneratedBy/0/Name");
  if (description.contains(maker) && description[maker] == "twinvox") return;
  throw InputError("{} is a data set that twinvox did not make; name a folder of its own, such as derivatives/twinvox",
                   folder.string());
}

void describe_derivatives(const Path& folder) {
  if (exists(folder / description_name)) return;  // Users add their own fields.
  std::error_code failure;
  create_directories(folder, failure);
  if (failure) throw InputError("cannot make the folder {}: {}; choose another", folder.string(), failure.message());
  write_atomically(folder / ".bidsignore", "batch\n*.html\n*.txt\n*.eddy*\n");
  const Json maker{{"Name", "twinvox"}, {"Version", TWINVOX_VERSION}};
  write_atomically(folder / description_name, json_text(Json{{"Name", "Diffusion series corrected by twinvox"},
                                                             {"BIDSVersion", "1.9.0"},
                                                             {"DatasetType", "derivative"},
                                                             {"GeneratedBy", Json::array({maker})}}));
}

}  // namespace twinvox
