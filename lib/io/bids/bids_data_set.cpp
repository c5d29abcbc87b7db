#include "io/bids/bids_data_set.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/error.h"
#include "core/text.h"
#include "io/file/json.h"

namespace twinvox {
namespace {

constexpr const char* description_name = "dataset_description.json";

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

std::vector<BidsScan> find_diffusion_scans(const Path& data_set, const std::vector<std::string>& subjects) {
  std::vector<BidsScan> scans;
  for (const Path& subject : subject_folders(data_set, subjects)) {
    const std::vector<BidsImage> images = images_of(subject);
    for (const Path& folder : sessions_of(subject)) {
      const Path below = folder == subject ? subject.filename() : subject.filename() / folder.filename();
      const size_t first = scans.size();
      try {
        std::ranges::copy(scans_in(folder, images), std::back_inserter(scans));
      } catch (const InputError& error) {
        scans.push_back(
            {.name = fmt::format("{}", fmt::join(words(below.native(), "/"), "_")), .problem = error.what()});
      }
      for (BidsScan& scan : std::span(scans).subspan(first)) scan.folder = below / "dwi";
    }
  }
  // A distorted series would be pooled with the corrected ones.
  const bool some_have_fields = std::ranges::any_of(scans, &BidsScan::may_have_field);
  for (BidsScan& scan : scans) {
    if (!some_have_fields || scan.may_have_field || !scan.problem.empty() || !scan.warnings.empty()) continue;
    scan.warnings.emplace_back(
        "no reversed image is tied to this scan, so susceptibility distortion stays, unlike in others of the data "
        "set; check IntendedFor and B0FieldSource");
  }
  if (scans.empty()) {
    throw InputError("{} holds no sub-*/dwi/*_dwi.nii.gz, with or without sessions; name the top of a BIDS data set",
                     data_set.string());
  }
  return scans;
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
  std::error_code failure;
  create_directories(folder, failure);
  if (failure) throw InputError("cannot make the folder {}: {}; choose another", folder.string(), failure.message());
  // Users add their own lines and fields to both files. BIDS wants a field in fmap/, with a magnitude image.
  const Path list = folder / ".bidsignore";
  const std::string before = exists(list) ? read_text(list, mebibyte) : "";
  std::string ignored = before;
  for (const std::string pattern : {"batch", "*.html", "*.txt", "*.eddy*", "*_desc-preproc_fieldmap.*"}) {
    if (std::ranges::count(words(before), pattern) > 0) continue;
    ignored += (ignored.empty() || ignored.ends_with('\n') ? "" : "\n") + pattern + "\n";
  }
  if (ignored != before) write_atomically(list, ignored);
  if (exists(folder / description_name)) return;
  const Json maker{{"Name", "twinvox"}, {"Version", TWINVOX_VERSION}};
  write_atomically(folder / description_name, json_text(Json{{"Name", "Diffusion series corrected by twinvox"},
                                                             {"BIDSVersion", "1.9.0"},
                                                             {"DatasetType", "derivative"},
                                                             {"GeneratedBy", Json::array({maker})}}));
}

}  // namespace twinvox
