#include "io/estimate_file.h"

#include "io/sealed_file.h"

namespace twinvox {
namespace {

/// Version 1 ends with the patches.
constexpr std::string_view estimate_signature = "twinvox eddy estimate, version 2\n",
                           first_signature = "twinvox eddy estimate, version 1\n";

template <typename Visitor, typename SomeEstimate>
void visit_before_patches(Visitor& visit, SomeEstimate& estimate) {
  visit(estimate.placements);
  visit(estimate.hyperparameters);
  visit(estimate.shell_variances);
  visit(estimate.scores);
  visit(estimate.shell_offsets);
}

template <typename Visitor, typename SomeEstimate>
void visit_after_patches(Visitor& visit, SomeEstimate& estimate) {
  visit(estimate.strays);
  visit(estimate.field_changes.hz_per_degree);
  visit(estimate.field_changes.coefficients);
}

}  // namespace

void write_estimate(const Path& path, const Estimate& estimate) {
  SealedWriter write(estimate_signature);
  visit_before_patches(write, estimate);
  write(estimate.patches.size());
  for (const auto& [id, patch] : estimate.patches) {
    write(id);
    write(patch);
  }
  visit_after_patches(write, estimate);
  write.save(path);
}

std::optional<Estimate> read_estimate(const Path& path) {
  SealedReader read(path, estimate_signature);
  const bool is_first_version = !read.is_whole();
  if (is_first_version) read = SealedReader(path, first_signature);
  if (!read.is_whole()) return std::nullopt;
  Estimate estimate;
  visit_before_patches(read, estimate);
  size_t patches = 0;
  for (read(patches); patches > 0; --patches) {
    SliceId id;
    read(id);
    read(estimate.patches[id]);
  }
  if (!is_first_version) visit_after_patches(read, estimate);
  return estimate;
}

}  // namespace twinvox
