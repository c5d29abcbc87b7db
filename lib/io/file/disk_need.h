#pragma once

#include <cstdint>

namespace twinvox {

/// The bytes of some files. Those of a compressed one are not known until it is written.
struct DiskNeed {
  std::int64_t least = 0, most = 0;

  static DiskNeed exactly(std::int64_t bytes) { return {bytes, bytes}; }
  static DiskNeed up_to(std::int64_t bytes) { return {0, bytes}; }
  void operator+=(const DiskNeed& more) { least += more.least, most += more.most; }
};

}  // namespace twinvox
