#pragma once

#include "ct/fdk/fdk_options.h"
#include "ct/iterative/iterative.h"
#include "io/file/file.h"
#include "options/arguments.h"

namespace twinvox::cli {

/// What every method does before and after it reconstructs. `traits` are added to each.
std::vector<Option> volume_corrections(ct::VolumeSettings& settings, bool& fits, unsigned traits = 0);

/// The method, the filter and the weights of filtered backprojection.
class FilterOptions {
 public:
  std::vector<Option> rows();
  ct::FdkOptions options(const Arguments& arguments) const;

 private:
  ct::FdkOptions options_;
  bool has_displaced_weights_ = true;
};

Option step_option(const char* form, ct::ProjectorRequest& projector);
/// The projector and the backprojector of a solver.
std::vector<Option> projector_pair_options(ct::ProjectorRequest& projector);

struct SolverOptions {
  ct::IterativeSettings settings;
  Path start, pixel_weights, penalty_weights, mask;

  /// Each of these makes the settings those of a method, and returns its options.
  std::vector<Option> choose_sart();
  std::vector<Option> choose_cg();
  std::vector<Option> choose_mbir();
  /// After choose_sart().
  Option momentum_option();

  void check(const Arguments& arguments) const;
};

}  // namespace twinvox::cli
