#pragma once

#include "io/file/file.h"
#include "io/modules/compound_module.h"

namespace twinvox {

/// A Microsoft compound file. Its streams are found once, and then any thread reads them straight from the file.
class CompoundFile {
 public:
  explicit CompoundFile(Path path);

  const Path& path() const { return path_; }
  /// By a name like "Storage/Stream", in any letter case. Null if there is none, and an InputError if it is broken.
  const CompoundStream* find(const std::string& name) const;
  void read(const CompoundStream& stream, std::int64_t offset, std::span<std::byte> bytes) const;

 private:
  Path path_;
  CompoundStreams streams_;
};

}  // namespace twinvox
