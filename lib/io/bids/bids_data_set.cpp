#include "io/bids/bids_data_set.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "core/error.h"
#include "core/text.h"
#include "io/file/json.h"
#include "io/fsl/fsl_image.h"

namespace twinvox {
namespace {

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

/// Its ses-* folders, after the subject's own.
std::vector<Path> sessions_of(const Path& subject) {
  std::vector<Path> folders = folders_in(subject, "ses-");
  folders.insert(folders.begin(), subject);
  return folders;
}

/// In every session, by name: the series and single-band references in dwi/, and the measurements in fmap/.
std::vector<BidsImage> images_of(const Path& subject) {
  const std::map<std::string, std::vector<std::string>> suffixes{{"dwi", {"dwi", "sbref"}},
                                                                 {"fmap", {"epi", "phasediff", "phase1", "fieldmap"}}};
  std::vector<BidsImage> images;
  for (const Path& session : sessions_of(subject)) {
    for (const auto& [folder, wanted] : suffixes) {
      const auto is_image = [](const std::string& name) {
        return name.starts_with("sub-") && without_image_extension(name) != name;
      };
      for (const Path& file : entries_of(session / folder, is_image)) {
        BidsImage image{file, session};
        if (std::ranges::count(wanted, image.suffix()) == 0) continue;
        try {
          image.sidecar = read_sidecars(file);
        } catch (const InputError& error) {
          image.problem = error.what();
        }
        images.push_back(std::move(image));
      }
    }
  }
  return images;
}

/// The session's own first one, or else the subject's.
void choose_anatomy(const Path& subject, const Path& session, const std::string& suffix, BidsScan& scan) {
  const auto in_folder = [&](const Path& folder) {
    return entries_of(folder / "anat", [&](const std::string& name) {
      const BidsImage image{name};
      return name.starts_with("sub-") && image.stem() != name && image.suffix() == suffix && image.is_magnitude();
    });
  };
  std::vector<Path> found = in_folder(session);
  for (const Path& other : found.empty() ? sessions_of(subject) : std::vector<Path>())
    std::ranges::copy(in_folder(other), std::back_inserter(found));
  if (found.empty()) {
    scan.problem = fmt::format("{} has no anat/*_{}.nii.gz; add one, or correct this subject without --anat",
                               subject.string(), suffix);
    return;
  }
  scan.anatomy = found.front();
  if (found.size() > 1)
    scan.warnings.push_back(
        fmt::format("of {} anatomical images, the first is used: {}", found.size(), found.front().string()));
}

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

std::string BidsImage::stem() const { return without_image_extension(file.filename()); }
std::string BidsImage::suffix() const { return stem().substr(stem().rfind('_') + 1); }

std::string BidsImage::entity(std::string_view key) const {
  const std::string name = stem();
  for (const std::string_view part : words(name, "_")) {
    if (part.starts_with(key) && part.substr(key.size()).starts_with('-'))
      return std::string(part.substr(key.size() + 1));
  }
  return {};
}

bool BidsImage::is_magnitude() const { return entity("part").empty() || entity("part") == "mag"; }

bool BidsImage::is_derived() const {
  // DERIVED alone will not do: some scanners say it of every diffusion series.
  constexpr std::array maps{"tracew", "adc", "eadc", "exp", "fa", "colfa", "tensor", "tensor_b0", "isodwi"};
  return std::ranges::any_of(sidecar.image_type,
                             [&](const std::string& word) { return std::ranges::count(maps, lower_case(word)) > 0; });
}

bool BidsImage::is_intended_for(const BidsImage& other) const {
  return sidecar.intended_for && std::ranges::any_of(*sidecar.intended_for, [&](const Path& named) {
           return without_image_extension(named.filename()) == other.stem();
         });
}

std::vector<BidsScan> find_diffusion_scans(const Path& data_set, const std::vector<std::string>& subjects,
                                           const std::string& anatomy) {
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
      for (BidsScan& scan : std::span(scans).subspan(first)) {
        scan.folder = below / "dwi";
        if (!anatomy.empty() && scan.problem.empty()) choose_anatomy(subject, folder, anatomy, scan);
      }
    }
  }
  // A distorted series would be pooled with the corrected ones.
  const bool some_have_fields = std::ranges::any_of(scans, &BidsScan::may_have_field);
  for (BidsScan& scan : scans) {
    if (!some_have_fields || scan.may_have_field || !scan.problem.empty() || !scan.warnings.empty()) continue;
    scan.warnings.emplace_back(
        "no reversed image or field map is tied to this scan, so susceptibility distortion stays, unlike in others of "
        "the data "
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
  for (const std::string pattern :
       {"batch", "*.html", "*.txt", "*.eddy*", "*_desc-preproc_fieldmap.*", "*_desc-preproc_dwi_*"}) {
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
