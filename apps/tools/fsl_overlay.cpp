#include "apps/tools/fsl_overlay.h"

#include <algorithm>

#include "core/error.h"

namespace twinvox::cli {
namespace {

/// A link to the FSL that the overlay shows.
constexpr const char* overlay_mark = ".twinvox-overlay";

/// Replaces an earlier link in one step, since a running pipeline may be using it. Anything else there is the user's.
void place_link(const Path& target, const Path& link) {
  std::error_code failure;
  std::filesystem::create_symlink(target, link, failure);
  if (!failure) return;
  if (!std::filesystem::is_symlink(link)) {
    throw InputError("cannot make the link {}: {}; choose another folder", link.string(), failure.message());
  }
  if (std::filesystem::read_symlink(link) == target) return;
  const Path fresh = unique_name_beside(link);
  std::filesystem::create_symlink(target, fresh);
  std::filesystem::rename(fresh, link);
}

void link_programs(const Path& programs, const Path& launchers, const Path& folder) {
  for (const Path& launcher : std::filesystem::directory_iterator(launchers))
    place_link(launcher, folder / launcher.filename());
  for (const Path& program : std::filesystem::directory_iterator(programs)) {
    const std::string name = program.filename();
    if (std::filesystem::exists(launchers / name)) continue;
    place_link(name.starts_with("eddy_cuda") ? launchers / "eddy_cuda" : program, folder / name);
  }
}

/// Since 6.0.6, FSL's set-up script puts share/fsl/bin on the PATH, so that needs the launchers too.
void mirror_fsl(const Path& fsl, const Path& part, const Path& launchers, const Path& overlay) {
  std::filesystem::create_directories(overlay / part);
  if (part.filename() == "bin") return link_programs(fsl / part, launchers, overlay / part);
  for (const std::filesystem::directory_entry& entry : std::filesystem::directory_iterator(fsl / part)) {
    const Path inner = part / entry.path().filename();
    if (entry.is_directory() &&
        (inner == "bin" || inner == "share" || inner == "share/fsl" || inner == "share/fsl/bin")) {
      mirror_fsl(fsl, inner, launchers, overlay);
    } else {
      place_link(entry, overlay / inner);
    }
  }
}

}  // namespace

Path make_fsl_overlay(const Path& fsl, const Path& launchers, const Path& folder) {
  namespace fs = std::filesystem;
  const Path real = fs::canonical(fs::exists(fsl / overlay_mark) ? fsl / overlay_mark : fsl);
  if (!fs::is_directory(real / "bin"))
    throw InputError("FSLDIR is {}, which has no bin folder; set it to a full FSL", fsl.string());
  std::error_code failure;
  const Path resolved = fs::weakly_canonical(fs::absolute(folder), failure);
  if (std::mismatch(real.begin(), real.end(), resolved.begin(), resolved.end()).first == real.end())
    throw InputError("{} is inside FSL, at {}; name a folder outside it", folder.string(), real.string());
  fs::create_directories(folder, failure);
  if (failure) throw InputError("cannot make the folder {}: {}; choose another", folder.string(), failure.message());
  Path overlay = fs::canonical(folder);
  if (!fs::is_empty(overlay) && !fs::is_symlink(overlay / overlay_mark))
    throw InputError("{} is not empty and is no overlay; name a new folder", overlay.string());
  if (const Path shown = fs::read_symlink(overlay / overlay_mark, failure); !failure && shown != real) {
    throw InputError("{} is an overlay of {}, not of {}; remove it, or name a new folder", overlay.string(),
                     shown.string(), real.string());
  }
  place_link(real, overlay / overlay_mark);
  mirror_fsl(real, "", launchers, overlay);
  return overlay;
}

}  // namespace twinvox::cli
