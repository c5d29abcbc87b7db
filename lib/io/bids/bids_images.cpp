#include "io/bids/bids_images.h"

#include <algorithm>
#include <map>

#include "core/error.h"
#include "core/text.h"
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

std::vector<Path> folders_in(const Path& folder, const char* prefix) {
  return entries_of(folder,
                    [&](const std::string& name) { return name.starts_with(prefix) && is_directory(folder / name); });
}

std::vector<Path> sessions_of(const Path& subject) {
  std::vector<Path> folders = folders_in(subject, "ses-");
  folders.insert(folders.begin(), subject);
  return folders;
}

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

}  // namespace twinvox
