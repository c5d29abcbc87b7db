#pragma once

#include "io/job/workspace.h"
#include "operation/store.h"

namespace twinvox {

/// Keeps each record as a file in a workspace. docs/files.md gives the format.
class FileStore final : public Store {
 public:
  static constexpr const char* extension = ".record";

  /// The outputs may still need `output_bytes` of the disk.
  FileStore(Workspace workspace, int64_t output_bytes)
      : workspace_(std::move(workspace)), output_bytes_(output_bytes) {}

  void save(const std::string& name, const Record& record) override;
  std::optional<Record> load(const std::string& name) const override;
  void erase(const std::string& name) override;
  std::string name() const override { return workspace_.folder(); }
  bool has_room_for(int64_t bytes) const override;
  std::shared_ptr<float> floats_on_disk(int64_t count, int64_t resident_bytes) const override;

 private:
  Path file_of(const std::string& name) const { return workspace_.scratch(name + extension); }

  Workspace workspace_;
  int64_t output_bytes_;
};

/// Reads a file from its start, as the arrays of a record that refer to it.
class RecordReader {
 public:
  /// Throws an InputError unless the file starts with `signature` and, if it `is_sealed`, ends with its CRC-32.
  RecordReader(const Path& path, std::string_view signature, bool is_sealed = true);

  int64_t bytes_left() const { return end_ - next_; }
  /// Throws an InputError if the file is too short.
  Record::Array array(int64_t element_bytes, int64_t count);
  template <typename Plain>
  Plain value() {
    Plain plain{};
    array(sizeof(Plain), 1).read(0, std::as_writable_bytes(std::span(&plain, 1)));
    return plain;
  }

 private:
  std::shared_ptr<const File> file_;
  int64_t next_, end_;
};

/// What the checkpoints of earlier releases kept in formats of their own, as the record that has taken its place.
/// `path` is the scratch file of the record's name. Throws an InputError if it is missing or damaged.
Record read_earlier_record(const Path& path);
/// A solver's state may take gigabytes, so it goes once a record replaces it.
void remove_earlier_state(const Path& path);
/// register's earlier fits had no checksum of their own, and counted in that of their units.
std::uint32_t checksum_of_earlier_fits(const Workspace& workspace, Range units, std::uint32_t so_far);

}  // namespace twinvox
