#include "jobs/iteration_state.h"

#include <cstring>

#include "core/finite.h"
#include "core/text.h"
#include "io/file/checksum.h"

namespace twinvox {
namespace {

constexpr int64_t checksum_bytes = sizeof(uint32_t);

Path state_file(const Workspace& workspace, int version) {
  return workspace.scratch("iterations-v" + std::to_string(version));
}

int stored_version(const Workspace& workspace) {
  return exists(state_file(workspace, 2)) ? 2 : exists(state_file(workspace, 1)) ? 1 : 0;
}

}  // namespace

IterationState::IterationState(const SolverProblem& problem, bool has_momentum)
    : solver_floats_(problem.state_size()),
      floats_(1 + solver_floats_ + (has_momentum ? problem.voxels() : 0)),
      buffer_(floats_ + 1) {}

std::optional<int64_t> IterationState::stored_count(const Workspace& workspace) {
  const int version = stored_version(workspace);
  if (version == 0) return std::nullopt;
  const File file = File::open_to_read(state_file(workspace, version));
  const int64_t floats = (file.size() - (version == 2 ? checksum_bytes : 0)) / 4;
  if (floats < 2) return std::nullopt;
  uint32_t checksum = 0, stored = 0;
  float count = 0;
  std::vector<float> values;
  for (const Range part : split({0, floats}, mebibyte)) {
    values.resize(part.size());
    file.read(4 * part.begin, std::as_writable_bytes(std::span(values)));
    if (version == 1 && !all_finite(values)) return std::nullopt;
    if (part.begin == 0) count = values.front();
    checksum = checksum_of(std::as_bytes(std::span(values)), checksum);
  }
  if (version == 2) file.read(4 * floats, std::as_writable_bytes(std::span(&stored, 1)));
  if ((version == 2 && stored != checksum) || !(count >= 1 && count < 1e9 && count == std::floor(count)))
    return std::nullopt;
  return static_cast<int64_t>(count);
}

bool IterationState::load(const Workspace& workspace) {
  if (!stored_count(workspace)) return false;
  const int version = stored_version(workspace);
  const File file = File::open_to_read(state_file(workspace, version));
  if (file.size() != bytes() + (version == 2 ? checksum_bytes : 0)) return false;
  file.read(0, std::as_writable_bytes(all()));
  return true;
}

void IterationState::store(const Workspace& workspace) {
  const uint32_t checksum = checksum_of(std::as_bytes(all()));
  std::memcpy(buffer_.data() + floats_, &checksum, checksum_bytes);
  write_atomically(state_file(workspace, 2),
                   {reinterpret_cast<const char*>(buffer_.data()), static_cast<size_t>(bytes() + checksum_bytes)});
  std::filesystem::remove(state_file(workspace, 1));
}

}  // namespace twinvox
