#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

// The part of reading a Microsoft compound file that needs libgsf: finding where its streams lie.

namespace twinvox {

struct CompoundStream {
  /// Bytes that follow each other both in the stream and in the file.
  struct Extent {
    std::int64_t in_stream = 0, in_file = 0;
  };

  std::int64_t size = -1;       ///< −1 if the stream is broken.
  std::vector<Extent> extents;  ///< Each runs up to the next.
  std::string content;          ///< In their place, for a stream that is too small to have sectors of its own.
};

/// By names like "storage/stream", in lower case.
using CompoundStreams = std::map<std::string, CompoundStream>;

struct CompoundModule {
  /// The streams in the storages at the top of a file. Throws a std::runtime_error if its tables are damaged.
  CompoundStreams (*find_streams)(std::span<const std::byte> file);
};

}  // namespace twinvox

extern "C" __attribute__((visibility("default"))) const twinvox::CompoundModule* twinvox_compound();
