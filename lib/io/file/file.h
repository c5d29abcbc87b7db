#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>

namespace twinvox {

using Path = std::filesystem::path;
using ByteSink = std::function<void(std::span<const std::byte>)>;

/// An open file that threads may read and write at offsets of their own. Every failure names it.
class File {
 public:
  /// Throws an InputError unless `path` is a readable, regular file.
  static File open_to_read(const Path& path);
  /// Creates the file if need be, and keeps what it holds.
  static File open_to_write(const Path& path);

  File(File&& other) noexcept;
  File& operator=(File&&) = delete;
  ~File();

  int descriptor() const { return descriptor_; }
  std::int64_t size() const;
  /// Whether a file that is open for writing lies on tmpfs.
  bool is_in_memory() const { return in_memory_; }

  /// Fills `bytes`; a file that ends first is an InputError.
  void read(std::int64_t offset, std::span<std::byte> bytes) const;
  /// Up to `most` bytes from the start.
  std::string read_start(std::int64_t most) const;

  void write(std::int64_t offset, std::span<const std::byte> bytes) const;
  /// Sets the size and claims the space now, so that a full disk shows before the work starts.
  void reserve(std::int64_t bytes) const { resize(bytes), allocate(0, bytes); }
  /// The two halves of that. The first only checks that the space is free.
  void resize(std::int64_t bytes) const;
  void allocate(std::int64_t begin, std::int64_t end) const;

 private:
  File(Path path, int descriptor);

  Path path_;
  int descriptor_;
  bool in_memory_ = false, is_written_ = false;
};

/// The bytes of some files. Those of a compressed one are not known until it is written.
struct DiskNeed {
  std::int64_t least = 0, most = 0;

  static DiskNeed exactly(std::int64_t bytes) { return {bytes, bytes}; }
  static DiskNeed up_to(std::int64_t bytes) { return {0, bytes}; }
  void operator+=(const DiskNeed& more) { least += more.least, most += more.most; }
};

/// A text file of at most `most_bytes`, without its byte-order mark. UTF-16 is refused by name.
std::string read_text(const Path& path, std::int64_t most_bytes);

/// Writes the file whole, or leaves an earlier one as it was.
void write_atomically(const Path& path, std::string_view content);
void write_atomically(const Path& path, const std::function<void(const File&)>& write);

/// Moves a file into place in one step, from any file system, once it is on the disk. A symbolic link at `to` is
/// followed.
void move_into_place(const Path& from, const Path& to);

/// NFS and quotas may report a failed write only when the file is closed. Throws if that has happened to any File of
/// this process since the last call.
void throw_late_write_error();

/// Waits until what was written to a file is on the disk, and throws if that or any earlier write has failed.
void sync_if_present(const Path& path);
void sync_descriptor(int descriptor, const Path& path);

/// Nothing if the file system does not say.
std::optional<std::int64_t> free_bytes(const Path& folder);

/// A hidden name in the same folder, for a file that will be renamed.
Path unique_name_beside(const Path& path);

/// The file that writing to `path` would replace: absolute, with symbolic links followed.
Path resolved(const Path& path);

/// Throws an InputError unless a file could be written at `path`.
void check_writable(const Path& path);

}  // namespace twinvox
