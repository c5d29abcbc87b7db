#include "io/hdf5/hdf5_files.h"

#include <mutex>

#include "core/error.h"
#include "core/text.h"
#include "io/file/module.h"
#include "io/image/formats.h"

namespace twinvox {
namespace {

constexpr int most_hdf5_links = 32;

/// A link's own path comes first. Absolute ones are often out of date, as the library knows too.
std::optional<Path> linked_file(const Path& holder, const Path& target) {
  std::error_code ignored;
  for (const Path& name : {target, target.filename()}) {
    for (const Path& folder : {holder.parent_path(), resolved(holder).parent_path()}) {
      if (is_regular_file(folder / name, ignored)) return folder / name;
    }
    if (target.is_relative()) break;
  }
  return std::nullopt;
}

}  // namespace

std::string to_text(const Hdf5Place& place) { return printable(place.name) + " in " + place.file; }

bool is_hdf5(const Path& path) {
  constexpr std::array extensions{".h5", ".hdf", ".hdf5", ".nx", ".nxs"};
  return std::ranges::count(extensions, lower_case(path.extension().string())) > 0 ||
         File::open_to_read(path).read_start(8) == "\x89HDF\r\n\x1a\n";
}

Hdf5Files::Hdf5Files(const Path& path) : root_{path, "/"}, reader_(load_module<Hdf5Module>("hdf5").make_reader()) {
  File::open_to_read(path);
}

Hdf5Files::~Hdf5Files() {
  Hdf5Reader* const reader = reader_.get();
  try {
    call(root_.file, [&](Hdf5Reader&) { delete reader; });
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a library that has crashed keeps its files.
  }
  std::ignore = reader_.release();
}

void Hdf5Files::call(const Path& file, const std::function<void(Hdf5Reader&)>& calls, int most_seconds) const {
  static std::mutex one_at_a_time;
  static std::optional<InputError> crash;  // The library cannot be entered again after one.
  const std::lock_guard lock(one_at_a_time);
  std::optional<std::string> cause;
  const auto attempt = [&] {
    try {
      calls(*reader_);
    } catch (const std::exception& error) {
      cause = error.what();
    }
  };
  try {
    if (!crash) read_guarded(file, attempt, most_seconds);
  } catch (const InputError& error) {
    crash = error;
  }
  if (crash) throw InputError(*crash);
  if (cause) {
    throw InputError("{} is damaged, truncated or still being written (libhdf5 says: {}); copy or export it again",
                     file.string(), printable(cause->substr(0, 200)));
  }
}

Hdf5Target Hdf5Files::cross(const Hdf5Place& from, const Hdf5Place& link, int& links_left) const {
  if (--links_left < 0) return {.break_in_link = fmt::format("a chain of over {} links", most_hdf5_links)};
  Hdf5Place start = from;
  if (!link.file.empty() && link.file != ".") {
    const std::optional<Path> file = linked_file(from.file, link.file);
    if (!file) return {.break_in_link = "the missing file " + printable(Path(from.file).parent_path() / link.file)};
    start.file = *file;
  }
  if (!link.file.empty()) start.name = "/";
  Hdf5Target target = walk(start, link.name, links_left);
  if (!target.place && target.break_in_link.empty())
    target.break_in_link = fmt::format("{}, which {} lacks", printable(link.name), start.file);
  return target;
}

Hdf5Target Hdf5Files::walk(Hdf5Place at, std::string_view path, int& links_left) const {
  if (path.starts_with('/')) at.name = "/";
  for (const std::string_view step : words(path, "/")) {
    if (step == ".") continue;
    const Hdf5Place next{at.file, fmt::format("{}/{}", at.name == "/" ? "" : at.name, step)};
    std::optional<Hdf5Place> link;
    call(at.file, [&](Hdf5Reader& reader) { link = reader.link(next); });
    if (!link) return {};
    Hdf5Target target = *link == Hdf5Place() ? Hdf5Target{next} : cross(at, *link, links_left);
    if (!target.place) return target;
    at = *target.place;
  }
  return {at};
}

Hdf5Target Hdf5Files::follow(const Hdf5Place& group, std::string_view path) const {
  int links_left = most_hdf5_links;
  return walk(group, path, links_left);
}

Hdf5Target Hdf5Files::follow(const Hdf5Place& from, const Hdf5Place& external) const {
  int links_left = most_hdf5_links;
  return cross({from.file, "/"}, external, links_left);
}

std::optional<Hdf5Place> Hdf5Files::find(const Hdf5Place& group, std::string_view path) const {
  const Hdf5Target target = follow(group, path);
  if (target.break_in_link.empty()) return target.place;
  throw InputError("{} needs {}; copy the whole scan, with its folders", to_text({group.file, Path(group.name) / path}),
                   target.break_in_link);
}

Hdf5Place Hdf5Files::require(const Hdf5Place& group, std::string_view path) const {
  if (const std::optional<Hdf5Place> place = find(group, path)) return *place;
  throw InputError("{} has no {}; check that the scan was finished, and export it again", group.file,
                   printable(Path(group.name) / path));
}

std::vector<std::string> Hdf5Files::members(const Hdf5Place& group) const {
  std::vector<std::string> names;
  call(group.file, [&](Hdf5Reader& reader) { names = reader.members(group); });
  return names;
}

std::optional<Hdf5Dataset> Hdf5Files::dataset(const Hdf5Place& place) const {
  std::optional<Hdf5Dataset> found;
  call(place.file, [&](Hdf5Reader& reader) { found = reader.dataset(place); });
  return found;
}

std::string Hdf5Files::text(const Hdf5Place& place, const std::string& attribute) const {
  std::string found;
  call(place.file, [&](Hdf5Reader& reader) { found = reader.text(place, attribute); });
  return std::string(trimmed(found));
}

}  // namespace twinvox
