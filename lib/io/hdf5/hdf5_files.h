#pragma once

#include <set>

#include "io/file/file.h"
#include "io/modules/hdf5_module.h"

namespace twinvox {

/// Where a path within an HDF5 file leads.
struct Hdf5Target {
  std::optional<Hdf5Place> place;  ///< It is reached by hard links alone.
  std::string break_in_link;       ///< Without a place: what a link on the way needs, if the path is there at all.
};

/// "/entry/data in scan.h5"
std::string to_text(const Hdf5Place& place);

/// An HDF5 file and those that it links to. Any thread may call it. Damage is an InputError that names the file.
class Hdf5Files {
 public:
  explicit Hdf5Files(const Path& path);
  Hdf5Files(const Hdf5Files&) = delete;
  Hdf5Files& operator=(const Hdf5Files&) = delete;
  ~Hdf5Files();

  const Hdf5Place& root() const { return root_; }
  /// Those whose data were used.
  std::vector<Path> used_files() const { return {used_.begin(), used_.end()}; }
  void mark_used(const Hdf5Place& place) { used_.insert(place.file); }

  Hdf5Target follow(const Hdf5Place& group, std::string_view path) const;
  /// The same for a name in another file, as `from` gives it. An empty name, or ".", means its own.
  Hdf5Target follow(const Hdf5Place& from, const Hdf5Place& external) const;
  /// Nothing if there is no such member. A link that leads nowhere is an InputError.
  std::optional<Hdf5Place> find(const Hdf5Place& group, std::string_view path) const;
  Hdf5Place require(const Hdf5Place& group, std::string_view path) const;

  std::vector<std::string> members(const Hdf5Place& group) const;
  std::optional<Hdf5Dataset> dataset(const Hdf5Place& place) const;
  /// Of an attribute or, without a name, of the data set.
  std::string text(const Hdf5Place& place, const std::string& attribute = "") const;

  /// Makes calls of the library, which read `file`. Damage can make it loop, so their time on the CPU is limited.
  void call(const Path& file, const std::function<void(Hdf5Reader&)>& calls, int most_seconds = 5) const;

 private:
  Hdf5Target walk(Hdf5Place at, std::string_view path, int& links_left) const;
  Hdf5Target cross(const Hdf5Place& from, const Hdf5Place& link, int& links_left) const;

  Hdf5Place root_;
  std::unique_ptr<Hdf5Reader> reader_;
  std::set<Path> used_;
};

/// By its name or its first bytes.
bool is_hdf5(const Path& path);

}  // namespace twinvox
