#pragma once

#include "core/page_buffer.h"
#include "dwi/eddy/estimation.h"
#include "io/fsl/field_files.h"
#include "jobs/eddy_checks.h"

namespace twinvox {

/// The files that eddy reads, checked against each other.
class EddyInputs {
 public:
  /// Reads headers and tables, and adds what it found to the outline.
  EddyInputs(const EddyRequest& request, JobOutline& outline);

  const FslImage& series() const { return series_; }
  const EddyProblem& problem() const { return *problem_; }
  Estimate initial_estimate() const;

  std::vector<std::uint8_t> read_mask() const { return twinvox::read_mask(mask_, series_.header()); }
  /// Reads the images on first use.
  const Level& level();
  /// What level() had to say of the values that it read.
  const std::optional<std::string>& wild_warning() const { return wild_warning_; }

 private:
  void read_initial_parameters(const EddyRequest& request);
  void choose_initial_parameters(const EddyRequest& request, std::span<const int64_t> rows, Findings& findings);

  FslImage series_, mask_;
  std::optional<FslImage> field_changes_;
  bool fill_empty_planes_;
  std::optional<FieldFile> field_;
  std::optional<EddyProblem> problem_;
  std::vector<VolumeParameters> initial_;
  std::vector<RigidParameters> excitation_offsets_;
  std::optional<PageBuffer> samples_;
  std::optional<Level> level_;
  std::optional<std::string> wild_warning_;
};

}  // namespace twinvox
