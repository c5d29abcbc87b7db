#include "run/claimed_folder.h"

#include <sys/file.h>

#include "core/error.h"

namespace twinvox {

namespace fs = std::filesystem;

ClaimedFolder::ClaimedFolder(const Path& folder)
    : workspace_(folder), on_interrupt_(OnInterrupt::Phase::remove_files, [this] { remove_unless_kept(); }) {
  const auto held = hold_interrupts();
  std::error_code error;
  fs::create_directory(folder, error);
  if (error) throw InputError("cannot create {}: {}. Write to another folder", folder.string(), error.message());
  const bool is_new = fs::is_empty(folder);
  if (!is_new && !fs::exists(folder / "lock")) {
    throw InputError("{} is in the way, and twinvox did not make it; move it, or rename the output", folder.string());
  }
  lock_.emplace(File::open_to_write(folder / "lock"));
  if (flock(lock_->descriptor(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    throw InputError("another twinvox is writing the same output in {}; wait for it, or choose another name",
                     folder.string());
  }
  kept_ = !is_new;
  fs::create_directory(workspace_.staged("").parent_path());
  fs::create_directory(workspace_.scratch("").parent_path());
}

ClaimedFolder::~ClaimedFolder() {
  const auto held = hold_interrupts();
  remove_unless_kept();
  kept_ = true;
}

void ClaimedFolder::empty() const {
  const auto held = hold_interrupts();
  const fs::directory_iterator listing(workspace_.folder());
  for (const fs::directory_entry& entry : std::vector(begin(listing), end(listing))) {
    if (entry.path().filename() == "lock") continue;
    const bool is_folder = entry.is_directory();
    fs::remove_all(entry);
    if (is_folder) fs::create_directory(entry);
  }
}

void ClaimedFolder::remove_unless_kept() {
  if (kept_) return;
  lock_.reset();  // NFS cannot remove a file that is open.
  // After an interrupt, other threads may still be creating files.
  std::error_code error;
  // The lock goes last: if the process is killed meanwhile, that is how the next run knows the folder for its own.
  for (const Path& part : {workspace_.staged(""), workspace_.scratch(""), workspace_.folder() / "checkpoint.json"})
    fs::remove_all(part, error);
  for (int attempt = 0; attempt < 10 && fs::exists(workspace_.folder(), error); ++attempt)
    fs::remove_all(workspace_.folder(), error);
}

}  // namespace twinvox
