#include "io/estimate_file.h"

#include "io/sealed_file.h"

namespace twinvox {
namespace {

constexpr std::string_view signature = "twinvox eddy estimate, version 1\n";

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
  SealedWriter write(signature);
  visit_all_but_patches(write, estimate);
  write(estimate.patches.size());
  for (const auto& [id, patch] : estimate.patches) {
    write(id);
    write(patch);
  }
  write.save(path);
}

std::optional<Estimate> read_estimate(const Path& path) {
  SealedReader read(path, signature);
  if (!read.is_whole()) return std::nullopt;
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
