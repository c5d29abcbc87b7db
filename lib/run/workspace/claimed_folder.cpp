#include "run/workspace/claimed_folder.h"

#include "core/error.h"

namespace twinvox {

namespace fs = std::filesystem;

ClaimedFolder::ClaimedFolder(const Path& folder)
    : workspace_(folder), on_interrupt_(OnInterrupt::Phase::remove_files, [this] { release(); }) {
  const auto held = hold_interrupts();
  std::error_code error;
  fs::create_directory(folder, error);
  if (error) throw InputError("cannot create {}: {}. Write to another folder", folder.string(), error.message());
  const bool is_new = fs::is_empty(folder);
  if (!is_new && !fs::exists(folder / "lock")) {
    throw InputError("{} is in the way, and twinvox did not make it; move it, or rename the output", folder.string());
  }
  claim_.emplace(folder,
                 fmt::format("another twinvox is writing the same output in {}; wait for it, or choose another name",
                             folder.string()));
  kept_ = !is_new;
  fs::create_directory(workspace_.staged("").parent_path());
  fs::create_directory(workspace_.scratch("").parent_path());
}

ClaimedFolder::~ClaimedFolder() {
  const auto held = hold_interrupts();
  release();
}

void ClaimedFolder::empty() const {
  const auto held = hold_interrupts();
  const fs::directory_iterator listing(workspace_.folder());
  for (const fs::directory_entry& entry : std::vector(begin(listing), end(listing))) {
    if (Claim::owns(entry)) continue;
    const bool is_folder = entry.is_directory();
    fs::remove_all(entry);
    if (is_folder) fs::create_directory(entry);
  }
}

void ClaimedFolder::release() {
  if (!claim_) return;
  if (kept_) return claim_.reset();
  const Path& folder = workspace_.folder();
  std::error_code error;
  const auto contents = [&] {
    const fs::directory_iterator listing(folder, error);
    return std::vector<Path>(begin(listing), end(listing));
  };
  // After an interrupt, other threads may still be creating files.
  for (int attempt = 0; attempt < 10 && !std::ranges::all_of(contents(), Claim::owns); ++attempt) {
    for (const Path& entry : contents()) {
      if (!Claim::owns(entry)) fs::remove_all(entry, error);
    }
  }
  claim_.reset();
  // The lock stays with whatever is left, such as a file that NFS keeps while it is open: that is how the next run
  // knows the folder for its own.
  if (contents().size() == 1) fs::remove(folder / "lock", error);
  fs::remove(folder, error);
}

}  // namespace twinvox
