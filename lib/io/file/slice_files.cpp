#include "io/file/slice_files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstdio>
#include <ranges>

#include "core/error.h"
#include "core/parallel.h"
#include "core/range.h"
#include "core/text.h"

namespace twinvox {
namespace {

namespace fs = std::filesystem;

/// Where a name has %d or %0Nd.
std::vector<Range> number_fields(const std::string& name) {
  std::vector<Range> fields;
  for (size_t at = name.find('%'); at != std::string::npos; at = name.find('%', at + 1)) {
    const bool is_padded = name[at + 1] == '0' && name[at + 2] >= '1' && name[at + 2] <= '9';
    const size_t letter = at + (is_padded ? 3 : 1);
    if (name[letter] == 'd' && std::isalpha(static_cast<unsigned char>(name[letter + 1])) == 0)
      fields.push_back({static_cast<int64_t>(at), static_cast<int64_t>(letter + 1)});
  }
  return fields;
}

struct stat status_of(const Path& path) {
  struct stat status{};
  stat(path.c_str(), &status);
  return status;
}

/// Whether a folder can be renamed from beside this one into its place.
bool can_be_replaced(const Path& folder) {
  if (!fs::exists(folder)) return true;
  struct statx status{};
  statx(AT_FDCWD, folder.c_str(), 0, 0, &status);
  return (status.stx_attributes & STATX_ATTR_MOUNT_ROOT) == 0 && folder.has_relative_path() &&
         status_of(folder).st_dev == status_of(folder.parent_path()).st_dev &&
         access(folder.parent_path().c_str(), W_OK | X_OK) == 0 && !fs::equivalent(folder, ".");
}

/// In one step, if nothing but the slices would change.
bool exchange_folders(const Path& staged, const Path& folder, const SlicePattern& pattern) {
  const auto is_other = [&](const Path& file) { return !pattern.slice_named(file); };
  const struct stat ours = status_of(staged), theirs = status_of(folder);
  if (!can_be_replaced(folder) || ours.st_uid != theirs.st_uid || ours.st_gid != theirs.st_gid ||
      std::ranges::any_of(fs::directory_iterator(folder), is_other) ||
      chmod(staged.c_str(), theirs.st_mode & ALLPERMS) != 0 ||
      renameat2(AT_FDCWD, staged.c_str(), AT_FDCWD, folder.c_str(), RENAME_EXCHANGE) != 0) {
    return false;
  }
  // Someone may have added a file since the look.
  for (const Path& file : std::vector<Path>(fs::directory_iterator(staged), {})) {
    if (is_other(file)) fs::rename(file, folder / file.filename());
  }
  return true;
}

/// The earlier slices all leave before a new one comes, and the first of those comes last. A failure undoes it all.
void replace_one_by_one(const Path& staged, const Path& folder, const SlicePattern& pattern) {
  const Path earlier = staged.string() + ".earlier";
  fs::create_directory(earlier);
  std::vector<std::pair<Path, Path>> done;
  const auto move = [&](const Path& file, const Path& to) {
    fs::rename(file, to / file.filename());
    done.emplace_back(file, to / file.filename());
  };
  try {
    for (const Path& file : pattern.files_in(folder)) move(file, earlier);
    const std::vector<Path> slices = pattern.files_in(staged);
    for (const Path& file : std::views::reverse(slices)) move(file, folder);
  } catch (const fs::filesystem_error&) {
    std::error_code ignored;
    for (const auto& [from, to] : std::views::reverse(done)) fs::rename(to, from, ignored);
    throw;
  }
  fs::remove_all(earlier);
}

}  // namespace

bool SlicePattern::is_meant_by(const Path& path) { return number_fields(path.filename()).size() == 1; }

std::optional<SlicePattern> SlicePattern::in(const Path& path) {
  const std::string name = path.filename(), extension = lower_case(path.extension().string());
  if ((extension != ".tif" && extension != ".tiff" && extension != ".dcm") || !is_meant_by(path)) return std::nullopt;
  const Range field = number_fields(name).front();
  SlicePattern pattern;
  pattern.before_ = name.substr(0, field.begin);
  pattern.after_ = name.substr(field.end);
  if (field.size() > 2) pattern.digits_ = name[field.begin + 2] - '0';
  return pattern;
}

std::string SlicePattern::name(int64_t slice) const {
  return fmt::format("{}{:0{}}{}", before_, slice, digits_, after_);
}

std::optional<int64_t> SlicePattern::slice_named(const Path& file) const {
  const std::string text = file.filename();
  if (text.size() <= before_.size() + after_.size()) return std::nullopt;
  int64_t slice = -1;
  std::from_chars(text.data() + before_.size(), text.data() + text.size() - after_.size(), slice);
  return slice >= 0 && name(slice) == text ? std::optional(slice) : std::nullopt;
}

std::vector<Path> SlicePattern::files_in(const Path& folder) const {
  std::vector<int64_t> slices;
  std::error_code missing;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder.empty() ? "." : folder, missing)) {
    if (const std::optional<int64_t> slice = slice_named(entry)) slices.push_back(*slice);
  }
  std::ranges::sort(slices);
  std::vector<Path> files(slices.size());
  std::ranges::transform(slices, files.begin(), [&](int64_t slice) { return folder / name(slice); });
  return files;
}

std::vector<Path> files_of_output(const Path& output) {
  const std::optional<SlicePattern> pattern = SlicePattern::in(output);
  if (!pattern) return fs::exists(output) ? std::vector{output} : std::vector<Path>();
  return pattern->files_in(fs::is_directory(output) ? output : output.parent_path());
}

Path anchor_of(const Path& output) {
  if (!SlicePattern::in(output)) return output;
  const Path folder = resolved(output).parent_path();
  std::string name = output.filename();
  std::erase(name, '%');
  return can_be_replaced(folder) ? Path(folder.string() + "." + name) : folder / name;
}

void check_slices_writable(const Path& pattern) {
  const Path folder = resolved(pattern).parent_path();
  if (fs::exists(folder) && !fs::is_directory(folder))
    throw InputError("cannot write {}: {} is no folder. Choose another name", pattern.string(), folder.string());
  const SlicePattern names = *SlicePattern::in(pattern);
  check_writable(fs::exists(folder) ? folder / names.name(0) : folder);
  for (const Path& file : names.files_in(folder)) {
    check_writable(file);
    constexpr int64_t header_bytes = 4096;
    if (File::open_to_read(file).read_start(header_bytes).find("twinvox") != std::string::npos) continue;
    throw InputError(
        "{} has the name of a slice of {}, and twinvox did not write it; move it, or choose "
        "another folder or name",
        file.string(), pattern.string());
  }
}

void sync_output(const Path& staged) {
  const std::vector<Path> files = files_of_output(staged);
  parallel_for(std::ssize(files), [&](int64_t index) { sync_if_present(files[index]); });
  if (files.empty() || fs::is_directory(staged)) sync_if_present(staged);
}

void move_output_into_place(const Path& staged, const Path& output) {
  const std::optional<SlicePattern> pattern = SlicePattern::in(output);
  if (!pattern) return move_into_place(staged, output);
  const Path folder = resolved(output).parent_path();
  if (!fs::exists(folder) && std::rename(staged.c_str(), folder.c_str()) == 0) return;
  if (!exchange_folders(staged, folder, *pattern)) replace_one_by_one(staged, folder, *pattern);
}

}  // namespace twinvox
