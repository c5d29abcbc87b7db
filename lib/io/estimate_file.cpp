#include "io/estimate_file.h"

#include <libdeflate.h>

#include <cstring>

namespace twinvox {
namespace {

constexpr std::string_view signature = "twinvox eddy estimate, version 1\n";

struct ByteWriter {
  template <typename Plain>
  void operator()(const Plain& value) {
    bytes.append(reinterpret_cast<const char*>(&value), sizeof(value));
  }
  template <typename Plain>
  void operator()(const std::vector<Plain>& values) {
    (*this)(values.size());
    if (!values.empty()) bytes.append(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(Plain));
  }
  std::string bytes{signature};
};

/// Trusts its input, which the checksum has vouched for.
struct ByteReader {
  template <typename Plain>
  void operator()(Plain& value) {
    std::memcpy(&value, next, sizeof(value));
    next += sizeof(value);
  }
  template <typename Plain>
  void operator()(std::vector<Plain>& values) {
    size_t count = 0;
    (*this)(count);
    values.resize(count);
    for (Plain& value : values) (*this)(value);
  }
  const char* next;
};

template <typename Visitor, typename SomeEstimate>
void visit_all_but_patches(Visitor& visit, SomeEstimate& estimate) {
  visit(estimate.placements);
  visit(estimate.hyperparameters);
  visit(estimate.shell_variances);
  visit(estimate.scores);
  visit(estimate.shell_offsets);
}

}  // namespace

void write_estimate(const Path& path, const Estimate& estimate) {
  ByteWriter write;
  visit_all_but_patches(write, estimate);
  write(estimate.patches.size());
  for (const auto& [id, patch] : estimate.patches) {
    write(id);
    write(patch);
  }
  write(libdeflate_crc32(0, write.bytes.data(), write.bytes.size()));
  write_atomically(path, write.bytes);
}

std::optional<Estimate> read_estimate(const Path& path) {
  if (!std::filesystem::is_regular_file(path)) return std::nullopt;
  const File file = File::open_to_read(path);
  const std::string bytes = file.read_start(file.size());
  uint32_t checksum = 0;
  if (!bytes.starts_with(signature) || bytes.size() < signature.size() + sizeof(checksum)) return std::nullopt;
  const size_t checked = bytes.size() - sizeof(checksum);
  ByteReader{&bytes[checked]}(checksum);
  if (checksum != libdeflate_crc32(0, bytes.data(), checked)) return std::nullopt;

  ByteReader read{&bytes[signature.size()]};
  Estimate estimate;
  visit_all_but_patches(read, estimate);
  size_t patches = 0;
  for (read(patches); patches > 0; --patches) {
    SliceId id;
    read(id);
    read(estimate.patches[id]);
  }
  return estimate;
}

}  // namespace twinvox
