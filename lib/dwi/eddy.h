#pragma once

#include "core/page_buffer.h"
#include "dwi/acquisition/given_field.h"
#include "dwi/checks/input_checks.h"
#include "dwi/eddy/schedule.h"

namespace twinvox {

struct EddyInputs {
  const SeriesSource &series, &mask;
  std::vector<Encoding> scans;
  SliceGroups slice_groups;  ///< Without any, each slice is excited by itself.
  TableNames tables;
  std::optional<GivenField> field;
  const SeriesSource* field_changes = nullptr;  ///< To start from: two volumes, for pitch and roll.
  bool fills_empty_planes = false;
};

/// Corrects a diffusion series for movement and eddy currents (Andersson and Sotiropoulos, NeuroImage 2016, 125:1063).
/// EddySchedule has its units. The series is checked by whichever process reads it, so that it is decoded and held
/// once.
class Eddy final : public Operation {
 public:
  Eddy(EddyInputs inputs, const EddySettings& settings, EddySink sink, Findings& findings);

  const EddyProblem& problem() const { return problem_; }
  /// The parameters and excitation offsets to start from, which the caller may change. They start at zero.
  Estimate& start() { return start_; }

  void prepare(const Context& /*context*/) override { read_mask(inputs_.mask, inputs_.series); }
  void preload() override;
  void compute(Range units, const Context& context) override;
  bool resume(const RangeSet& finished, const Store& store) override {
    return schedule_.can_resume(store, finished.count());
  }

 private:
  std::span<float> read_series();
  void warn_of_wrong_sign(const Estimation& estimation, const Estimate& estimate) const;

  EddyInputs inputs_;
  EddyProblem problem_;
  EddySchedule schedule_;
  EddySink sink_;
  Estimate start_;
  std::optional<PageBuffer> samples_;
  std::optional<Level> level_;
  std::optional<std::string> wild_warning_;
};

}  // namespace twinvox
