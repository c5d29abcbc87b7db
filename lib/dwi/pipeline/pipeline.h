#pragma once

#include "dwi/acquisition/given_field.h"
#include "dwi/checks/input_checks.h"
#include "dwi/eddy/schedule.h"
#include "dwi/pipeline/summary.h"

namespace twinvox {

/// Whether the order of the slices is known, and no series is phase-encoded across them.
bool allows_movement_within_volumes(const DwiSession& session);

/// eddy's usual schedule for movement within a volume.
WithinVolumeSettings usual_within_volume_settings(int64_t order);

/// How dwi corrects a session unless it is told otherwise.
EddySettings inferred_eddy_settings(const DwiSession& session);

struct DwiInputs {
  DwiSession session;
  const SeriesSource* mask = nullptr;  ///< Without one, it is drawn from the images.
  std::optional<GivenField> field;
  TableNames tables;
};

/// The whole correction of a session. The units are the levels of the field, if there is a reversed series, and then
/// eddy's.
class DwiPipeline final : public Operation {
 public:
  using ResultSink = std::function<void(const DwiResults&, const CorrectedSummary&)>;

  DwiPipeline(DwiInputs inputs, TopupSettings topup, const EddySettings& eddy, ResultSink sink, Findings& findings);

  const DwiSession& session() const { return inputs_.session; }
  const EddyProblem& problem() const { return problem_; }

  void preload() override;
  void compute(Range units, const Context& context) override;
  bool resume(const RangeSet& finished, const Store& store) override;

 private:
  int64_t levels() const { return schedule_.units().begin; }
  /// In Hz, where the head lies in the anchor. Empty if there is none.
  std::vector<float> field_for_series(const std::optional<FieldResult>& field, const Limits& limits,
                                      Monitor& monitor) const;
  /// Each series starts where the fit of the field found its b=0 volume.
  Estimate first_estimate(const std::optional<FieldEstimate>& fitted) const;

  DwiInputs inputs_;
  TopupSettings topup_;
  EddyProblem problem_;
  EddySchedule schedule_;
  ResultSink sink_;
  std::optional<DwiImages> images_;
};

}  // namespace twinvox
