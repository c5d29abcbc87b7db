#include "io/fsl/estimate_file.h"

#include <fmt/core.h>

#include "io/file/sealed_file.h"

namespace twinvox {
namespace {

/// Version 1 ends with the patches, and version 2 before the relaxation.
constexpr int estimate_version = 3;

std::string estimate_signature(int version) { return fmt::format("twinvox eddy estimate, version {}\n", version); }

template <typename Visitor, typename SomeEstimate>
void visit_before_patches(Visitor& visit, SomeEstimate& estimate) {
  visit(estimate.parameters);
  visit(estimate.hyperparameters);
  visit(estimate.shell_variances);
  visit(estimate.scores);
  visit(estimate.shell_offsets);
}

template <typename Visitor, typename SomeEstimate>
void visit_after_patches(Visitor& visit, SomeEstimate& estimate, int version) {
  if (version < 2) return;
  visit(estimate.excitation_offsets);
  visit(estimate.field_changes.hz_per_degree);
  visit(estimate.field_changes.coefficients);
  if (version < 3) return;
  visit(estimate.relaxation.share);
  visit(estimate.relaxation.persistence);
  visit(estimate.relaxation.last_step);
}

}  // namespace

void write_estimate(const Path& path, const Estimate& estimate) {
  SealedWriter write(estimate_signature(estimate_version));
  visit_before_patches(write, estimate);
  write(estimate.replaced_slices.size());
  for (const auto& [id, patch] : estimate.replaced_slices) {
    write(id);
    write(patch);
  }
  visit_after_patches(write, estimate, estimate_version);
  write.save(path);
}

std::optional<Estimate> read_estimate(const Path& path) {
  int version = estimate_version;
  SealedReader read(path, estimate_signature(version));
  while (!read.is_whole() && version > 1) read = SealedReader(path, estimate_signature(--version));
  if (!read.is_whole()) return std::nullopt;
  Estimate estimate;
  visit_before_patches(read, estimate);
  size_t replaced_slices = 0;
  for (read(replaced_slices); replaced_slices > 0; --replaced_slices) {
    SliceId id;
    read(id);
    read(estimate.replaced_slices[id]);
  }
  visit_after_patches(read, estimate, version);
  return estimate;
}

}  // namespace twinvox
